/* Events, and callbacks that make calls of their own. */

static void use_events(void)
{
    cl_mem buffer = counting_buffer(0);
    const cl_int answer = 42;
    cl_event gate = MADE(clCreateUserEvent(context, &status));
    cl_event events[4] = {NULL};
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof answer, &answer, 1, &gate, &events[0]));
    OK(clEnqueueMarkerWithWaitList(queue, 1, events, &events[1]));
    OK(clEnqueueBarrierWithWaitList(queue, 2, events, &events[2]));
    if (simulated) OK(clEnqueueWaitForEvents(queue, 1, events));
    OK(clEnqueueBarrier(queue));
    OK(clEnqueueMarker(queue, &events[3]));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clWaitForEvents(LENGTH(events), events));

    cl_int state = CL_QUEUED;
    cl_ulong end;
    OK(clGetEventInfo(events[0], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    OK(clGetEventProfilingInfo(events[0], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    VERIFY(state == CL_COMPLETE);
    VERIFY(word_at(buffer, 0) == answer);

    OK(clRetainEvent(gate));
    OK(clReleaseEvent(gate));
    OK(clReleaseEvent(gate));
    for (size_t i = 0; i < LENGTH(events); i++) OK(clReleaseEvent(events[i]));
    OK(clReleaseMemObject(buffer));
}

static void CL_CALLBACK on_complete(cl_event event, cl_int state, void *buffer)
{
    cl_command_type type = 0;
    OK(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    VERIFY(state == CL_COMPLETE && type == CL_COMMAND_FILL_BUFFER);
    OK(clRetainMemObject(buffer));
    sem_post(&callback_ran);
}

static void CL_CALLBACK on_buffer_destroyed(cl_mem destroyed, void *companion)
{
    (void)destroyed;
    OK(clReleaseMemObject(companion));
    sem_post(&callback_ran);
}

static void use_callbacks(void)
{
    /* The gate holds the fill back, so that its callback runs on a driver's thread and at a known point. */
    const cl_int zero = 0;
    cl_mem buffer = counting_buffer(0);
    cl_event gate = MADE(clCreateUserEvent(context, &status)), filled = NULL;
    OK(clEnqueueFillBuffer(queue, buffer, &zero, sizeof zero, 0, SIZE, 1, &gate, &filled));
    bool registered = OK(clSetEventCallback(filled, CL_COMPLETE, on_complete, buffer));
    OK(clFlush(queue));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    await_callback(registered);
    OK(clWaitForEvents(1, &filled));
    OK(clReleaseEvent(filled));
    OK(clReleaseEvent(gate));
    /* This release is only valid because the callback retained the buffer. */
    if (registered) OK(clReleaseMemObject(buffer));

    cl_mem owner = counting_buffer(0);
    registered = OK(clSetMemObjectDestructorCallback(owner, on_buffer_destroyed, buffer));
    OK(clReleaseMemObject(owner));
    await_callback(registered);
    if (!registered) OK(clReleaseMemObject(buffer));
}
