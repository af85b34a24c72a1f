covey_test(work_simulation USES covey_simulated_work
           SECOND_RUN "*/agent*_test.cpp,*/broker_test.cpp,*/dead_letters_test.cpp")
