"""Sets the environment that Celery sees. Import it before Celery, which reads some at import."""

import os

# They are meant for the machine's other Celery programs, and would override the credential.
for _name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[_name]

# The pool's processes ignore SIGTERM, so Celery needs another signal with which to stop one.
os.environ["REMAP_SIGTERM"] = "SIGQUIT"
