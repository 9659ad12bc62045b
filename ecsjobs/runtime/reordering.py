"""Makes a bound schedule what binding it afresh would give, once the world has retired something.

A restore retires the tables, relations and event queues made since the snapshot, and they may come back in
another order (`storage.order`). The frame loop calls `reorder` whenever `State.order` has moved.
"""

from __future__ import annotations

from collections.abc import Sequence

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import extend, push, reserve
from ecsjobs.native.structs import Many, Struct, address, at, pointers_to, run_of
from ecsjobs.runtime.bound_system import BoundSystem
from ecsjobs.runtime.dispatch.table_jobs import SystemJob
from ecsjobs.storage.commands.records import PlaybackRecord
from ecsjobs.storage.events.queues import QueueRecord, subscribe
from ecsjobs.storage.order import make_relation, sort_by_serial
from ecsjobs.storage.query.views import View, sort_matches
from ecsjobs.storage.records import State, TableRecord, is_alive
from ecsjobs.storage.store import Store


class Subscription(Struct):
    queue: QueueRecord
    holders: Many[int]  # for `Added`, the tables that have the component
    holder_count: int


class Reordering(Struct):
    playback: PlaybackRecord
    jobs: Many[int]
    job_count: int
    views: Many[int]  # those that bodies iterate
    view_count: int
    relations: Many[int]
    relation_count: int
    subscriptions: Many[Subscription]
    subscription_count: int


@inline
def _add_holders(state: State, subscription: Subscription) -> bool:
    log = subscription.queue.log
    sort_by_serial(address(subscription.holders), subscription.holder_count, 8, 1)
    for number in range(subscription.holder_count):
        table = at(TableRecord, subscription.holders[number])
        if not reserve(log, 8 * table.count):
            return False
        for row in range(table.count):
            if is_alive(state, table.ids[row]):
                push(log, table.ids[row])
    return True


@native
def _subscribe_again(state: State, subscription: Subscription) -> bool:
    """As `Store.event_queue` does for a new queue."""
    queue = subscription.queue
    recent, began = queue.channel.recent, queue.channel.began
    queue.log.size = queue.waited = queue.warned = 0
    if not reserve(queue.log, recent.size - began):
        return False
    extend(queue.log, recent.data + began, recent.size - began)
    if not _add_holders(state, subscription):
        return False
    subscribe(queue)
    return True


@entry
def reorder(bound: Reordering) -> int:
    """Negative if memory ran out."""
    state = bound.playback.state
    for number in range(bound.job_count):
        job = at(SystemJob, bound.jobs[number])
        sort_by_serial(address(job.works), job.work_count, 8, 2)
        job.epoch = -1
    for number in range(bound.view_count):
        sort_matches(at(View, bound.views[number]))
    for number in range(bound.relation_count):
        make_relation(state, bound.playback.relations, bound.relations[number])
    for number in range(bound.subscription_count):
        subscription = bound.subscriptions[number]
        if not subscription.queue.subscribed and not _subscribe_again(state, subscription):
            return -1
    return 0


def reordering_of(store: Store, systems: Sequence[BoundSystem], jobs: Sequence[SystemJob]) -> Reordering:
    views = [view.native for bound in systems for view in bound.setup.iterated]
    relations = [relation.native for bound in systems for relation in bound.setup.relations]
    subscriptions = []
    for queue in (queue for bound in systems for queue in bound.setup.receivers):
        word, layout = queue.key
        holders = [table.native for table in store.components[layout].tables] if word == "Added" else []
        subscriptions.append(
            Subscription(queue=queue.native, holders=pointers_to(holders), holder_count=len(holders))
        )
    bound = Reordering(playback=store.playback.native, jobs=pointers_to(jobs), job_count=len(jobs))
    bound.link(views=pointers_to(views), view_count=len(views))
    bound.link(relations=pointers_to(relations), relation_count=len(relations))
    bound.link(subscriptions=run_of(Subscription, subscriptions), subscription_count=len(subscriptions))
    return bound
