from pathlib import Path


def test_weights_are_joined_on_a_datasets_ids(cli):
    Path("data.csv").write_text("name,x\nann,0\nbob,10\ncat,3\n")
    Path("weights.csv").write_text("name,weight\ncat,0\nann,1\nbob,4\n")
    cli("dataset add named data.csv --id name")
    ran = cli("kmeans @named -k 1 --weights weights.csv --json")
    cli("dataset remove named")
    assert ran.json["inertia"] == 1 * 8**2 + 4 * 2**2
