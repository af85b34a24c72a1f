"""A node with a step and an agent in Python. The arguments are node settings, as KEY=VALUE."""

import sys

import covey

SETTINGS = {
    "store.url": "memory",
    "property_string": "SHARED_LOOPBACK",  # Leave it out to join a network.
    "process.invoice.steps": "shout",
    "agent.orders.triggerOnStart": "false",
}
ORDERS = {"order-1": "ten widgets", "order-2": "one gadget"}


def shout(step: covey.Step) -> bytes:
    return step.document.upper()


def next_orders(criteria: covey.Criteria, last_key: str, limit: int) -> list[covey.Job]:
    return [covey.Job(key, text.encode()) for key, text in sorted(ORDERS.items()) if key > last_key][:limit]


def invoice(criteria: covey.Criteria, job: covey.Job) -> None:
    node.submit("invoice", job.data, key=job.key)  # A job may run twice, and the key makes that harmless.


node = covey.Node(SETTINGS | dict(word.split("=", 1) for word in sys.argv[1:]), steps={"shout": shout},
                  agents={"orders": covey.Agent(get_jobs=next_orders, execute_job=invoice)})
with node:
    node.run_pass("orders")
    for instance in node.wait_all(instance.id for instance in node.instances()):
        print(instance.key, instance.state, node.document(instance.id))
