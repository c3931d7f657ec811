"""Installed skills, and the files of each version that is installed or that a run may yet read."""

from collections.abc import Sequence

from callsheet.core.errors import UsageError
from callsheet.core.skills import Skill, SkillBundle
from callsheet.store.database import Database, Transaction

_ALL = ["skills"]


class Skills:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def installed(self) -> list[Skill]:
        sql = "SELECT name, description, digest, source FROM skills ORDER BY name, source"
        return [Skill(*row) for row in await self._database.read(sql)]

    async def paths(self, digest: str) -> list[str]:
        sql = "SELECT path FROM skill_files WHERE digest = ? ORDER BY path"
        return [path for (path,) in await self._database.read(sql, [digest])]

    async def read(self, digest: str, path: str) -> bytes | None:
        sql = "SELECT content FROM skill_files WHERE digest = ? AND path = ?"
        rows = await self._database.read(sql, [digest, path])
        return next((content for (content,) in rows), None)

    async def keep(self, bundles: Sequence[SkillBundle]) -> None:
        """Store the files of skills that a run brings with it, without installing them."""
        if new := [each for each in bundles if not await self.paths(each.skill.digest)]:
            await self._database.write(lambda transaction: _put_files(transaction, new), alone=_ALL)

    async def install(self, bundles: Sequence[SkillBundle], replace: bool) -> None:
        """All of them, or none."""

        def work(transaction: Transaction) -> None:
            for skill in (bundle.skill for bundle in bundles):
                sql = "SELECT 1 FROM skills WHERE name = ? AND source = ? AND digest <> ?"
                row = [skill.name, skill.source, skill.digest]
                if not replace and transaction.execute(sql, row).fetchone():
                    raise UsageError(
                        "skill.exists",
                        f"Another version of `{skill.name}` is installed. Add --replace.",
                    )
                transaction.execute(
                    "INSERT INTO skills VALUES (?, ?, ?, ?) ON CONFLICT (name, source) "
                    "DO UPDATE SET digest = excluded.digest, description = excluded.description",
                    [*row, skill.description],
                )
            _put_files(transaction, bundles)
            _sweep(transaction)

        await self._database.write(work, alone=_ALL)

    async def remove(self, skills: Sequence[Skill]) -> None:
        def work(transaction: Transaction) -> None:
            sql = "DELETE FROM skills WHERE name = ? AND source = ?"
            transaction.executemany(sql, [(skill.name, skill.source) for skill in skills])
            _sweep(transaction)

        await self._database.write(work, alone=_ALL)


def _put_files(transaction: Transaction, bundles: Sequence[SkillBundle]) -> None:
    transaction.executemany(
        "INSERT INTO skill_files VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        [(each.skill.digest, *file) for each in bundles for file in each.files.items()],
    )


def _sweep(transaction: Transaction) -> None:
    """Any unfinished run may have frozen an old version, so those go only when there is none."""
    transaction.execute(
        "DELETE FROM skill_files WHERE digest NOT IN (SELECT digest FROM skills) "
        "AND NOT EXISTS (SELECT 1 FROM runs WHERE status IN ('running', 'waiting'))"
    )
