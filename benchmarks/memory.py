"""The daemon's memory as a session's commands print more and more. Linux only."""

from rig import DSHD, open_rig

from dshd.llm.scripted import Reply, ScriptedModel

FLOOD = "seq 20000000"  # 169 MB


def main() -> None:
    with ScriptedModel([]) as model, open_rig(model.env) as rig:
        for name, command, steps in (
            ("a step of echo", "echo hi", 1),
            ("169 MB of output", FLOOD, 1),
            ("1,690 MB more", FLOOD, 10),
        ):
            model.exchanges.clear()
            lines = (f"{command}; echo {step}" for step in range(steps))
            model.script = [Reply(calls=[("bash", {"command": line})]) for line in lines]
            rig.run(DSHD, "run", "go")
            print(f"after {name:<20}{rig.daemon_megabytes('VmHWM'):6.1f} MB at most")


if __name__ == "__main__":
    main()
