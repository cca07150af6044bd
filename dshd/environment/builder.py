"""Finding or building the project image for one of the user's own trees."""

from weakref import WeakValueDictionary

import anyio

from dshd.environment import images
from dshd.environment.guest import ask_guest
from dshd.environment.images import ProjectImage
from dshd.environment.inputs import setup_inputs
from dshd.environment.plan import Plan, digest
from dshd.environment.secrets import Secrets, written_by_agents
from dshd.environment.setup import run_setup
from dshd.sandbox import Sandbox
from dshd.wire.events.environment import SetupStarted
from dshd.workspace import Fresh
from dshd.workspace.errors import in_thread
from dshd.workspace.portable.git import GitFailure, write_whole
from dshd.workspace.state import State
from dshd.workspace.transfer import GUEST_STORE

_FORMAT = 1  # of what dshd itself puts into an image
_MOST_DRIFT = 2000  # changed files, beyond which an image of nothing but files saves little

_building: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()


async def can_start_from(plan: Plan, held: str, tree: str) -> bool:
    """Not if `held` has a file that the user has since chosen to keep out of the copy."""

    def judge() -> bool:
        try:
            deltas = plan.project.store.compare(held, tree)
        except GitFailure:  # `dshd gc` has taken it
            return False
        if len(deltas) > _MOST_DRIFT and not plan.config.setup:
            return False
        gone = [path for path, delta in deltas.items() if delta.new is None]
        there = list(filter(plan.project.host.disk.entry, gone))
        return not there or plan.project.store.entries(on_host).keys() >= set(there)

    on_host = plan.log.view(State).base  # unlike a baseline, it has what the agent added
    return held == tree or await in_thread(judge)


class Builder:
    """The agent's changes never come here, so they cannot reach an image that others use."""

    def __init__(self, plan: Plan, tree: str, inputs: dict[str, str]) -> None:
        self.tree = tree
        self.inputs = inputs
        self._plan = plan
        config = plan.config
        recipe = (plan.base, config.setup, list(config.env.items()), inputs)
        files = (plan.labels, plan.hiding, config.include)
        self.tag = f"{images.REPOSITORY}:{digest(_FORMAT, plan.engine.labels, recipe, files)}"

    @classmethod
    async def of(cls, plan: Plan, tree: str) -> "Builder":
        setup, store = plan.config.setup, plan.project.store
        return cls(plan, tree, await in_thread(setup_inputs, store, tree, setup) if setup else {})

    async def find(self) -> ProjectImage | None:
        image = await images.find(self._plan.engine, self.tag)
        suits = image and await can_start_from(self._plan, image.stock.tree, self.tree)
        return image if suits else None

    async def ensure(self) -> ProjectImage:
        if image := await self.find():
            return image
        lock = _building.setdefault(self.tag, anyio.Lock())
        if lock.locked() and self._plan.config.setup:
            self._plan.progress("Waiting for another session to set the project up.")
        async with lock:
            return await self.find() or await self._build()

    async def _build(self) -> ProjectImage:
        plan, tree = self._plan, self.tree
        env = await images.variables(plan.engine, plan.base, plan.config.env)
        sandbox = await Sandbox.create(plan.engine, plan.tasks, plan.base, plan.limits, plan.labels)
        try:
            stock = await plan.workspace.transfer(sandbox).fill(tree, tree, None)
            built = await self._set_up(sandbox, plan.config.setup, env) if plan.config.setup else ""
            await sandbox.close()
            image = await images.commit(plan.engine, sandbox.id, self.tag, env, stock, built)
        finally:
            await Fresh(sandbox).discard()
        trees = await images.prune(plan.engine, plan.project.host.root)
        await in_thread(self._keep, trees | {tree})
        return image

    async def _set_up(self, sandbox: Sandbox, command: str, env: dict[str, str]) -> str:
        plan = self._plan
        plan.progress("Running `setup`. Its result is kept until it or a manifest changes.")
        secrets, cure = await self._secrets()
        start = SetupStarted(
            command=command, tree=self.tree, purpose="image", variables=tuple(secrets.values)
        )
        await plan.connect(sandbox)
        await run_setup(sandbox, plan.log, start, env, secrets, plan.progress, cure)
        plan.progress("Saving the project image.")
        built = await ask_guest(sandbox, "copies", GUEST_STORE, env)
        await plan.workspace.transfer(sandbox).settle(self.tree)
        await secrets.purge(sandbox)
        return secrets.hide(", ".join(built))

    async def _secrets(self) -> tuple[Secrets, str]:
        """What `setup` gets of `setup_env`, and the cure if it then fails."""
        plan = self._plan
        if plan.setup_env and (
            theirs := await written_by_agents(plan.logs, plan.project, self.inputs)
        ):
            return Secrets({}), (
                f"It did not get `setup_env`, because an agent wrote {', '.join(theirs)}. "
                "Read that, then commit or edit it."
            )
        return Secrets(plan.setup_env), (
            "Mend `setup` in .dshd/config.toml, or add what it lacks to `packages`, "
            "since it runs without root. Then run `dshd trust`."
        )

    def _keep(self, trees: set[str]) -> None:
        """Give the images' trees refs: without its tree, an image is of no use."""
        refs = self._plan.project.store.folder / "refs" / "images"
        refs.mkdir(exist_ok=True)
        write_whole(str(refs / self.tree), f"{self.tree}\n")
        for ref in refs.iterdir():
            if ref.name not in trees:
                ref.unlink(missing_ok=True)
