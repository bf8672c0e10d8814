"""Add, list and remove a deployment's datasets."""

from collections.abc import Iterable
from typing import Any

from vericlust.arrays import as_rows
from vericlust.client.connection import Connection
from vericlust.client.transfers import OnEvent, StagedUpload, fetch_in_pieces
from vericlust.jobs import checked, cut_into_shards, dataset_name
from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol.messages import checked_name
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.records import ANYWHERE, DatasetStatus, Placement
from vericlust_common.protocol.refusals import ConflictError


class DatasetClient:
    """The part of `Client` that is about datasets. A name may be given with or without its "@"."""

    _connection: Connection

    def add_dataset(
        self,
        name: str,
        data: Any,
        *,
        pools: Iterable[str] | None = None,
        avoid_pools: Iterable[str] = (),
        on_event: OnEvent | None = None,
        **reading: Any,
    ) -> DatasetStatus:
        """Upload and validate rows once, for any number of jobs on "@NAME".

        `data` is an array or a frame, or what DATA is on the command line: a path or a list of
        them. For paths, `reading` takes `columns`, `id_column`, `missing`, `scale`, `header`,
        `separator`, `decimal` ("." or ",") and `encoding`. No job on the dataset can go beyond
        `pools`, or to one of `avoid_pools`.
        """
        from vericlust.reading import is_paths
        from vericlust.results.origins import Origin
        from vericlust.results.sources import ReadTable, read_data

        placement = checked({"pools": pools, "avoid_pools": avoid_pools}, Placement, "pools")
        name = self.require_no_dataset(name)
        self.require_pools(placement)
        if is_paths(data):
            data = read_data(data, **reading)
        elif reading:
            raise InputError(f"{min(reading)} says how to read a file, and the data is no file")
        attachment = None
        if isinstance(data, ReadTable):
            origin = Origin.of(f"@{name}", data, show_rows=True)
            data, attachment = data.rows, origin.to_payload(of_dataset=True)
        rows = Payload.of(None, **cut_into_shards(as_rows(data)))

        def message() -> wire.AddDataset:
            attached = attachment.wire if attachment else None
            return wire.AddDataset(
                name=name, rows=rows.wire, attachment=attached, placement=placement
            )

        upload = StagedUpload(self._connection, on_event)
        return upload.send([rows, attachment], message, wire.Datasets).datasets[0]

    def require_no_dataset(self, name: str) -> str:
        """Raise InputError unless this login could add a dataset of this name, and return it."""
        name = dataset_name(name)
        try:
            self.dataset(name)
        except InputError:  # An earlier release's owner does not say which.
            return name
        raise ConflictError(
            f"there already is a dataset @{name}; remove it, or choose another name"
        )

    def require_pools(self, placement: Placement) -> None:
        """Raise InputError if this login could not use the placement. That spares a long upload."""
        if placement != ANYWHERE:
            self._connection.ask(wire.CheckPools(placement=placement), wire.Changed)

    def datasets(self) -> list[DatasetStatus]:
        """This login's datasets or, for an operator, all. They are sorted by login and name."""
        found: list[DatasetStatus] = []
        while page := self._connection.ask(
            wire.ListDatasets(after=found[-1].id if found else ""), wire.Datasets
        ).datasets:
            found += page
        return sorted(found, key=lambda each: (each.client, each.name))

    def dataset(self, name: str) -> DatasetStatus:
        """One of this login's datasets."""
        return self._ask_for(name).status

    def dataset_attachment(self, name: str) -> tuple[DatasetStatus, Payload | None]:
        """A dataset, with the attachment that its jobs get: its column names, ids and scaling."""
        fetched = self._ask_for(name)
        try:
            return fetched.status, fetch_in_pieces(
                self._connection, fetched.attachment, dataset=fetched.status.name
            )
        except MalformedError as error:
            raise UnfinishedError(f"the owner's copy of {name} is damaged: {error}") from error

    def remove_dataset(self, name: str, *, client: str | None = None) -> None:
        """Delete a dataset that no open job uses. An operator may name another `client`'s."""
        client = client and checked_name(client)
        remove = wire.RemoveDataset(name=dataset_name(name), client=client or None)
        self._connection.ask(remove, wire.Changed)

    def _ask_for(self, name: str) -> wire.FetchedDataset:
        return self._connection.ask(wire.FetchDataset(name=dataset_name(name)), wire.FetchedDataset)
