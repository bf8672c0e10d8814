"""The text reader. An input's first byte chooses the options, and the rest is the file.

If that byte is 128 or more, the file is also read as centers, labels and weights.
"""

import numpy as np

from vericlust.reading import (
    Dialect,
    read_centers,
    read_labels,
    read_table,
    read_weights,
    without_companions,
)
from vericlust_common.errors import InputError

OPTIONS = [
    {},
    {"missing": "drop", "scale": "standard"},
    {"missing": "median", "id_column": "a"},
    {"columns": ["b", "a"]},
    {"dialect": Dialect(separator=";", decimal=",", header=True)},
    {"dialect": Dialect(separator=" ", decimal=".", header=False)},
    {"dialect": Dialect(encoding="cp1252")},
    {"dialect": Dialect(separator=",")},
]
FILES = [
    "a,b,cluster,weight\n1.5,2,0,1\n3,-4e2,1,2\n7,0,1,5\n",
    '\ufeffTitle\r\n\r\na;b;c\r\n1,5;"1.234,5";x\r\n2,25;7;y\r\n',
    "# a b\n1.0  2.5\n\n3.0\t4.5\n",
    '"",a,b,label\r"1",0.5,8,p\r"2",7,1,"q\nr"\r',
    "a\tb\tday\n1\t2\t2024-01-01\nNA\t5\t2024-01-02\n4\t1\t\n",
    "2019|2020|2021\n" + "".join(f"0.{n}|{n % 3}.5|1 {n:03}\n" for n in range(22)),
]
TOKENS = [
    token.encode()
    for token in [
        *',;|\t\r\n"# \0\ufeff\xa0\u2028\u0663\N{MINUS SIGN}',
        *[
            "NA",
            "inf",
            "1e999",
            "1e308",
            "9" * 20,
            "true",
            "Total",
            "row",
            "label",
            "^a$",
            "*",
            "a[0]",
        ],
    ]
]


def seeds():
    plain = [bytes([first]) + text.encode() for text in FILES for first in (1, 129)]
    return plain + [bytes([at]) + FILES[0].encode() for at in (0, 2, 3, 6, 7)]


def parse(data, folder):
    path = folder / "input"
    path.write_bytes(data[1:])
    table = read_table(path, **OPTIONS[sum(data[:1]) % len(OPTIONS)])
    assert table.rows.shape == (len(table.positions), len(table.columns))
    assert np.isfinite(table.rows).all()
    if sum(data[:1]) < 128:
        return
    _, labels, weights = (
        _or_none(read, path, table) for read in (read_centers, read_labels, read_weights)
    )
    assert all(each is None or len(each) == len(table.rows) for each in (labels, weights))
    _or_none(without_companions, table, labels, weights)


def _or_none(function, *arguments):
    try:
        return function(*arguments)
    except InputError:
        return None
