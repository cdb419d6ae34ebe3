"""How a supervisor carries out a person's commands while its lanes work."""

from __future__ import annotations

from anyio.abc import TaskGroup

from lanemem.errors import LanememError, describe
from lanemem.lanes import by_hand
from lanemem.lanes.lane import Lane
from lanemem.lanes.mending import NotMerged
from lanemem.lanes.run_context import RunContext
from lanemem.orchestrator import dropping
from lanemem.orchestrator.crew import Crew
from lanemem.runs import additions, commands, corrections, model, states, steering
from lanemem.runs.steering import Command, Reply


class Steering:
    def __init__(self, context: RunContext, crew: Crew) -> None:
        self._context = context
        self._crew = crew
        # The numbers of the commands that are being carried out.
        self._taken: set[int] = set()

    def waiting(self) -> dict[int, Command]:
        """Those for one lane go in order, and a correction waits for all before it."""
        found: dict[int, Command] = {}
        busy: set[str | None] = {*self._crew.reserved}
        for number, fields in self._context.database.waiting_commands().items():
            command = Command.from_fields(fields)
            if number in self._taken or command.lane in busy or (command.correction and busy):
                continue
            found[number] = command
            busy.add(command.lane)
            if command.correction:
                break
        return found

    def take_in(self, tasks: TaskGroup) -> None:
        for number, command in self.waiting().items():
            self._taken.add(number)
            # From now on, so that no lane that it concerns is started first.
            names = [command.lane] if command.lane else list(self._crew.lanes)
            self._crew.reserve(names)
            tasks.start_soon(self._carry_out, number, command, names)

    def take_up_additions(self) -> None:
        """Of the lanes that are not at work. The others look for themselves."""
        for name, lane in self._crew.lanes.items():
            if self._crew.is_idle(name) and lane.take_up_additions():
                additions.give_work(lane.record)
                self._revive(name)
                lane.save(lane.checklist)
                self._crew.changed.set()

    @property
    def _starts_agents(self) -> bool:
        return not self._crew.starts_none and not self._context.is_halted()

    async def _carry_out(self, number: int, command: Command, names: list[str]) -> None:
        try:
            if command.kind in steering.WITH_CHECKS:
                self._context.database.reply_to(number, await self._drop_or_finish(command))
            else:
                await self._interrupt_for(command)
                await self._apply(number, command)
            self._taken.remove(number)
        except (LanememError, OSError) as error:
            if not self._context.pause_if_machines(error):
                self._context.pause(f"a command could not be carried out. {describe(error)}")
        finally:
            self._crew.release(names)

    async def _drop_or_finish(self, command: Command) -> Reply:
        lane = self._crew.lanes[command.lane or ""]
        try:
            if command.kind == steering.DROP:
                return await self._drop(lane, command.is_forced)
            return await self._finish(lane, command.features)
        except (LanememError, OSError) as error:
            return Reply(refusal=describe(error))

    async def _interrupt_for(self, command: Command) -> None:
        crew = self._crew
        if command.correction:
            for name in corrections.changed_lanes(self._context.records, command.correction):
                await crew.interrupt(name)
        elif command.kind == steering.STOP and command.lane:
            await crew.interrupt(command.lane)
        elif command.lane in crew.at_work and crew.lanes[command.lane].record.status != model.RUNNING:
            await crew.interrupt(command.lane)  # It waits for a slot, or is tidying up.

    async def _apply(self, number: int, command: Command) -> None:
        """The reply is written with the effect, so that no crash has a command applied twice."""
        context, crew = self._context, self._crew
        with context.database.transaction():
            reply = commands.apply(context.database, context.records, command, crew.at_work)
            reply.is_live = self._starts_agents
            context.database.reply_to(number, reply)
        if reply.refusal:
            return
        context.log.info(steering.EVENTS[command.kind].replace("_", " "), lane=command.lane)
        await self._follow_plans()
        if command.kind == steering.STOP and command.lane:
            crew.end(crew.lanes[command.lane], is_news=False)
        elif command.lane:
            self._revive(command.lane)
        elif crew.chosen:
            crew.chosen = None  # A correction concerns them all.

    async def _follow_plans(self) -> None:
        """After lanes were added or corrected."""
        for plan in self._context.record.lanes:
            await self._context.add_client(plan.launch.client)
            lane = self._crew.lanes.get(plan.name)
            if lane is None or lane.plan is not plan:
                self._crew.lanes[plan.name] = Lane(self._context, plan)

    def _revive(self, name: str) -> None:
        """The lane has work again, and so may those after it."""
        context, crew = self._context, self._crew
        if crew.chosen:
            crew.chosen.add(name)
        were_skipped = [lane for lane in crew.lanes.values() if lane.record.status == model.SKIPPED]
        states.revive_skipped(context.record, context.lanes)
        for lane in were_skipped:
            lane.save()

    async def _drop(self, lane: Lane, is_forced: bool) -> Reply:
        crew = self._crew
        steering.require(states.DROP, lane.name, self._context.records)
        await crew.interrupt(lane.name)
        others = [other for other in crew.lanes.values() if other is not lane]
        async with crew.queue.turn:
            reply = await dropping.drop(lane, others, crew.checker, is_forced)
        crew.end(lane, is_news=False)
        return reply

    async def _finish(self, lane: Lane, feature_ids: list[str]) -> Reply:
        context, record = self._context, lane.record
        steering.require(states.FINISH_BY_HAND, lane.name, context.records)
        await self._crew.interrupt(lane.name)
        try:
            await by_hand.accept(lane, feature_ids, list(self._crew.lanes.values()))
            await self._crew.queue.submit(lane)
        except NotMerged as refusal:
            states.take(states.FINISH_BY_HAND, record, model.CONFLICT)
            record.problem = f"Not merged. {refusal}"
            raise LanememError(
                f"it passes by itself, but was not merged. {refusal}\nRun `git merge {context.run.branch}` "
                f"in {record.worktree}, mend that, and say `lanemem lane done` again."
            ) from None
        finally:
            await lane.close()
            lane.save()
        states.take(states.FINISH_BY_HAND, record, record.status_once_merged)
        record.is_stopped_alone = False
        if lane.checklist.next:
            additions.give_work(record)
        self._revive(lane.name)
        self._crew.end(lane, is_news=False)
        return Reply(is_live=self._starts_agents, commit=context.tip)
