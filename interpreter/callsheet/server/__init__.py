"""`callsheet serve`: a chat endpoint, the host API and the timeline page, over one `Host`."""
