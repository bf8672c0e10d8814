"""The `vericlust` command. It imports only the module of the command that runs."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from vericlust_common.errors import InputError, RejectedError, VericlustError
from vericlust_common.machine import limit_library_threads

OK, REJECTED, BAD_INPUT, UNFINISHED, INTERRUPTED = 0, 1, 2, 3, 130

# name: (module, attribute, summary), by heading.
_SECTIONS = {
    "Cluster": {
        "kmeans": (".kmeans", "kmeans", "Run k-means and have the result checked."),
        "meanshift": (".meanshift", "meanshift", "Run mean-shift on encrypted data."),
        "study": (".study", "study", "Cluster several sites' rows, which nobody sees."),
        "predict": (".predict", "predict", "Label new rows with an earlier job's clusters."),
        "dataset": (".dataset", "dataset", "Add, list and remove data that many jobs use."),
        "audit": (".audit", "audit", "Check a k-means result that another tool made."),
        "receipt": (".receipt", "receipt", "Check a receipt offline."),
        "demo": (".demo", "demo", "Watch a lazy pool get caught."),
    },
    "Deploy": {
        "init": (".deploy", "init", "Make the keys, logins and settings of a deployment."),
        "up": (".deploy", "up", "Run Redis and all of a deployment's services here."),
        "owner": (".services", "owner", "Run the owner."),
        "worker": (".services", "worker", "Run a worker of one pool."),
        "verifier": (".services", "verifier", "Run a verifier."),
        "serve": (
            "vericlust_gateway.cli",
            "serve",
            "Run the HTTP API, the dashboard and webhooks.",
        ),
        "pool": (".parties", "pool", "List, add, price, quarantine, readmit and eject pools."),
        "client": (".clients", "client", "Manage clients' logins, limits and tokens."),
        "webhook": (".webhooks", "webhook", "List, add, change, try and remove webhooks."),
        "backup": (".backup", "backup", "Write a whole deployment to one file, while it runs."),
        "restore": (".backup", "restore", "Bring a deployment back from a backup."),
        "rotate": (".rotate", "rotate", "Replace keys, passwords and certificates, while it runs."),
        "acl": (".rotate", "acl", "Print the Redis users that an administrator must make."),
    },
    "Follow jobs": {
        "jobs": (".tracking", "jobs", "List jobs."),
        "status": (".tracking", "status", "Show one job, its attempts, and why it waits."),
        "result": (".result", "result", "Fetch a job's result."),
        "cancel": (".tracking", "cancel", "Stop a job."),
        "events": (".tracking", "events", "Print or follow the history."),
        "usage": (".usage", "usage", "Show the work and the cost, by pool and client."),
        "prune": (".tracking", "prune", "Delete old jobs and their results."),
    },
    "Test": {
        "drill": (
            "vericlust_drills.cli.drill",
            "drill",
            "Run faults and cheats against a private stack.",
        ),
        "simulate": (
            "vericlust_drills.cli.simulate",
            "simulate",
            "Ask what a fleet of any size would do, on a virtual clock.",
        ),
        "drill canary": (
            "vericlust_drills.cli.canary",
            "canary",
            "Send known-answer jobs to a running deployment's pools.",
        ),
        "experiment": (
            "vericlust_drills.cli.experiment",
            "experiment",
            "Sweep data, cheats and checks in process.",
        ),
    },
}
COMMANDS = {name: entry for section in _SECTIONS.values() for name, entry in section.items()}


def console() -> int:
    """The entry point of the installed command."""
    limit_library_threads()
    status = main()
    gc.freeze()  # Collecting garbage on the way out would add a fifth to a small job's time.
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    Only a rejection may give 1, so a crash is caught here and gives 3.
    """
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return UNFINISHED
    except Exception as error:
        return _explain(error)


def _dispatch(arguments: list[str]) -> int:
    name = arguments[0] if arguments else "--help"
    if name in ("--help", "-h"):
        print(_overview())
        return OK if arguments else BAD_INPUT
    if name == "--version":
        from importlib.metadata import version

        print(f"vericlust {version('vericlust')}")
        return OK
    if (pair := " ".join(arguments[:2])) in COMMANDS:
        return _invoke(pair, arguments[2:])
    if name not in COMMANDS:
        raise InputError(f"there is no command {name!r}; see `vericlust --help`")
    return _invoke(name, arguments[1:])


def _invoke(name: str, arguments: list[str]) -> int:
    import typer

    module, attribute, _ = COMMANDS[name]
    app = target = getattr(import_module(module, __name__), attribute)
    if not isinstance(target, typer.Typer):
        app = typer.Typer(add_completion=False)
        app.command()(target)
    command = typer.main.get_command(app)
    try:
        with command.make_context(
            f"vericlust {name}", arguments, help_option_names=["--help", "-h"]
        ) as context:
            command.invoke(context)
    except typer.Exit as exit:
        return exit.exit_code
    except typer.TyperException as error:
        raise InputError(f"{error.format_message()} (see `vericlust {name} --help`)") from error
    return OK


def _overview() -> str:
    lines = ["Usage: vericlust COMMAND [--help]", "", "Clustering on machines you do not trust."]
    for heading, section in _SECTIONS.items():
        lines += ["", f"{heading}:"]
        lines += [f"  {name:<14}{summary}" for name, (_, _, summary) in section.items()]
    lines += ["", "Exit status: 0 accepted, 1 rejected, 2 bad input or usage, 3 could not finish."]
    return "\n".join(lines)


def _explain(error: Exception) -> int:
    import traceback

    from vericlust.cli.options import tell

    if os.environ.get("VERICLUST_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, VericlustError):
        tell(f"error: {error.with_options}")
    elif isinstance(error, OSError):
        tell(f"error: {error}")
    else:
        tell(f"error: {type(error).__name__}: {error} (VERICLUST_DEBUG=1 shows where)")
    if isinstance(error, InputError):
        return BAD_INPUT
    return REJECTED if isinstance(error, RejectedError) else UNFINISHED
