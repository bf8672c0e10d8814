"""The ledger's queries about datasets."""

from msgspec.msgpack import decode, encode

from vericlust_common.protocol.records import DatasetStatus
from vericlust_owner.ledger.database import Database
from vericlust_owner.ledger.entries import (
    DatasetContents,
    DatasetEntry,
    decode_private,
    encode_private,
)


class DatasetQueries:
    """The part of the `Ledger` that knows the datasets."""

    _db: Database
    _stored: dict[str, int]

    def add_dataset(self, entry: DatasetEntry) -> None:
        status = entry.status
        self._stored.pop(status.client, None)
        self._db.write(
            "INSERT INTO datasets VALUES (?, ?, ?, ?, ?)",
            *(status.id, status.client, status.name),
            *(encode(status), encode_private(entry.contents)),
        )

    def remove_dataset(self, dataset_id: str) -> None:
        self._db.write("DELETE FROM datasets WHERE id = ?", dataset_id)
        self._stored.clear()

    def dataset(self, client: str, name: str) -> DatasetEntry | None:
        query = "SELECT status, contents FROM datasets WHERE client = ? AND name = ?"
        for status, contents in self._db.read(query, client, name):
            return DatasetEntry(
                decode(status, type=DatasetStatus), decode_private(contents, DatasetContents)
            )
        return None

    def dataset_ids(self) -> set[str]:
        return {each for (each,) in self._db.read("SELECT id FROM datasets")}

    def count_datasets(self, client: str) -> int:
        return int(self._db.read_one("SELECT count(*) FROM datasets WHERE client = ?", client))

    def dataset_bytes(self, client: str) -> int:
        rows = self._db.read_lazily("SELECT contents FROM datasets WHERE client = ?", client)
        return sum(decode_private(contents, DatasetContents).size for (contents,) in rows)

    def dataset_page(self, client: str | None, after: str, size: int) -> list[DatasetStatus]:
        rows = self._db.read(
            "SELECT status FROM datasets WHERE client = coalesce(?, client) AND id > ?"
            " ORDER BY id LIMIT ?",
            *(client, after, size),
        )
        return [decode(status, type=DatasetStatus) for (status,) in rows]

    def jobs_using(self, dataset_id: str) -> list[str]:
        """The open jobs on a dataset, oldest first."""
        query = "SELECT job FROM inputs WHERE dataset = ? ORDER BY rowid"
        return [job for (job,) in self._db.read(query, dataset_id)]
