"""What some scenarios need beside Redis."""

from importlib.util import find_spec

from vericlust_common.meanshift.ckks import find_pyfhel
from vericlust_drills.drills.network import why_no_namespaces
from vericlust_drills.drills.scenario import Scenario, StudySpec
from vericlust_drills.drills.store import find_minio


def lacking_for(scenario: Scenario) -> str:
    """What this machine lacks to run the scenario, and how to get it; or else nothing."""
    if scenario.encrypted and not find_pyfhel():
        return "Pyfhel"
    if any(isinstance(each.spec, StudySpec) for each in scenario.jobs) and not find_spec("opendp"):
        return "OpenDP: pip install 'vericlust[studies]'"
    if scenario.store and not find_minio():
        return "the S3 server MinIO: put `minio` on the PATH (conda-forge has it as minio-server)"
    if scenario.store and not find_spec("obstore"):
        return "obstore: pip install 'vericlust[s3]'"
    if scenario.separate_hosts and (reason := why_no_namespaces()):
        return f"network namespaces for its separate hosts: {reason}"
    return ""
