async def test_a_background_task_that_raises_takes_no_session_with_it(harness, caplog):
    async def broken():
        raise ExceptionGroup("from a library", [RuntimeError("oops")])

    harness.sessions.services.tasks.start_soon(broken)
    assert (await harness.run()).reason == "completed"
    assert "oops" in caplog.text
