from tests.support import python


def test_a_process_forked_while_a_thread_makes_one_makes_its_own():
    program = """if True:
        import os, signal, threading
        from numba_addrspace.compiler.concurrency import once

        parent, begun, forked = os.getpid(), threading.Event(), threading.Event()

        @once
        def maker():
            if os.getpid() == parent:
                begun.set()
                forked.wait()
            return os.getpid()

        threading.Thread(target=maker).start()
        begun.wait()
        if not os.fork():
            signal.alarm(10)
            os._exit(maker() == parent)
        forked.set()
        print(os.wait()[1], maker() == parent)
    """
    assert python("-c", program).stdout == "0 True\n"
