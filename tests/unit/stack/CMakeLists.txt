covey_test(stack USES covey_stack covey_protocols)
