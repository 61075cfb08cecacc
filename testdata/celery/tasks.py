"""A Celery application that, run as a program, checks its own worker.

AMQP_URL names the broker, and QUEUE_TYPE is classic or quorum.
"""

import os
import time

from celery import Celery
from kombu import Exchange, Queue

KIND = os.environ["QUEUE_TYPE"]
NAME = f"tasks-{KIND}"

app = Celery("tasks", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(
    # On a quorum queue behind a topic exchange, Celery delays tasks in the broker,
    # through a ladder of TTL queues. On a classic one it holds them, and raises its
    # global prefetch for each.
    task_queues=[Queue(NAME, Exchange(NAME, type="topic"), NAME, queue_arguments={"x-queue-type": KIND})],
    task_default_queue=NAME,
    task_acks_late=True,
    worker_prefetch_multiplier=1,
    broker_transport_options={"confirm_publish": True},
)


@app.task(name="add")
def add(a, b):
    return a + b


@app.task(name="clock")
def clock():
    return time.time()


@app.task(name="flaky", bind=True)
def flaky(task):
    if task.request.retries < 2:
        raise task.retry(countdown=1)
    return task.request.retries


def main():
    sums = [add.delay(n, n) for n in range(20)]
    assert [s.get(timeout=60) for s in sums] == [2 * n for n in range(20)]

    start = time.time()
    delayed = [clock.apply_async(countdown=5) for _ in range(4)]
    prompt = clock.delay().get(timeout=60)
    times = [d.get(timeout=60) for d in delayed]
    assert prompt < min(times), "a ready task waited behind countdown tasks"
    # The ladder counts in whole seconds, and rounds down.
    assert min(times) >= start + 4, f"a countdown of 5 s ended after {min(times) - start:.1f} s"

    assert flaky.delay().get(timeout=60) == 2
    assert app.control.ping(timeout=5, limit=1), "remote control got no answer"
    print(f"Celery on {KIND} queues: tasks, countdowns, retries and remote control work")


if __name__ == "__main__":
    main()
