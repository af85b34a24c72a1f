covey_module(base LINKS Threads::Threads)
