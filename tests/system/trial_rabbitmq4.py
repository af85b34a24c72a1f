"""The broker's tests on the RabbitMQ 4 at $COVEY_RABBITMQ, with quorum queues and without v1 addresses.

`tools/test-long rabbitmq4` runs it.
"""

import test_agent_queues


class QueueOnRabbitMq4(test_agent_queues.QueueOnBroker):
    configuration = "deprecated_features.permit.amqp_address_v1 = false\ndefault_queue_type = quorum\n"
    queue_prefix = "/queues/"

    def test_the_broker_refuses_v1_addresses_and_makes_quorum_queues(self):
        self.assertRegex(self.broker.control("version"), r"^4\.")
        self.commands(1)
        self.agent(queue=f"{self.broker.url}/made")
        self.run_pass(self.node("a"))
        self.assertIn("made\tquorum\n", self.broker.control("list_queues", "name", "type"))
        node = self.node("b", {"agent.work.queue": f"{self.broker.url}//exchange/amq.direct/key"})
        self.wait_for_status(node, lambda status: "amqp_address_v1" in status["error"], "the refusal")

    def test_a_user_who_may_not_configure_uses_a_queue_that_exists_and_is_told_of_one_that_does_not(self):
        self.commands(2)
        self.broker.control("add_user", "clerk", "clerk")
        self.broker.control("set_permissions", "clerk", "^$", ".*", ".*")
        self.agent(queue=f"amqp://clerk:clerk@127.0.0.1:{self.broker.port}/given")
        node = self.node("a")
        self.wait_for_status(node, lambda status: "configure access" in status["error"], "the refusal")
        owner = self.node("b", {"agent.work.queue": f"{self.broker.url}/given"})
        self.wait_for_status(node, lambda status: not status["error"], "the queue")
        self.assertEqual(owner.stop(), 0)
        self.assertEqual(self.run_pass(node)["done"], 2)
