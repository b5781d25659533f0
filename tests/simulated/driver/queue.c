/* In-order command queues, and the commands that only order other commands. */
#include "driver.h"

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *errcode_ret)
{
    if (!is(context, CONTEXT)) return with_status(NULL, CL_INVALID_CONTEXT, errcode_ret);
    if (!is(device, DEVICE)) return with_status(NULL, CL_INVALID_DEVICE, errcode_ret);
    if (properties & ~CL_QUEUE_PROFILING_ENABLE)
        return with_status(NULL, CL_INVALID_QUEUE_PROPERTIES, errcode_ret);
    start_worker();
    cl_command_queue queue = create_object(QUEUE, sizeof *queue);
    queue->context = retain(context);
    queue->properties = properties;
    return with_status(queue, CL_SUCCESS, errcode_ret);
}

cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                    const cl_queue_properties *list, cl_int *errcode_ret)
{
    cl_command_queue_properties properties = 0;
    for (; list && list[0]; list += 2) {
        if (list[0] != CL_QUEUE_PROPERTIES) return with_status(NULL, CL_INVALID_VALUE, errcode_ret);
        properties = list[1];
    }
    return clCreateCommandQueue(context, device, properties, errcode_ret);
}

DEFINE_RETAIN(clRetainCommandQueue, cl_command_queue, QUEUE, CL_INVALID_COMMAND_QUEUE)

cl_int clReleaseCommandQueue(cl_command_queue queue)
{
    if (!is(queue, QUEUE)) return CL_INVALID_COMMAND_QUEUE;
    if (release_is_last(queue)) {
        clReleaseContext(queue->context);
        free(queue);
    }
    return CL_SUCCESS;
}

cl_int clGetCommandQueueInfo(cl_command_queue queue, cl_command_queue_info name, size_t size, void *value,
                             size_t *size_ret)
{
    if (!is(queue, QUEUE)) return CL_INVALID_COMMAND_QUEUE;
    switch (name) {
    case CL_QUEUE_CONTEXT: return ANSWER(cl_context, queue->context);
    case CL_QUEUE_DEVICE: return ANSWER(cl_device_id, &the_device);
    case CL_QUEUE_REFERENCE_COUNT: return ANSWER(cl_uint, queue->object.references);
    case CL_QUEUE_PROPERTIES: return ANSWER(cl_command_queue_properties, queue->properties);
    default: return CL_INVALID_VALUE;
    }
}

cl_int clFlush(cl_command_queue queue)
{
    return check_enqueue(queue, 0, NULL);
}

cl_int clFinish(cl_command_queue queue)
{
    if (!is(queue, QUEUE)) return CL_INVALID_COMMAND_QUEUE;
    drain(queue);
    fault_on_finish(queue);
    return fault_after_launch(CL_INVALID_COMMAND_QUEUE);
}

static cl_int enqueue_nothing(cl_command_type type, cl_command_queue queue, cl_uint wait_count,
                              const cl_event *wait_list, cl_event *event)
{
    cl_int status = check_enqueue(queue, wait_count, wait_list);
    if (status) return status;
    return submit(queue, (struct command){.type = type}, false, wait_count, wait_list, event);
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint wait_count, const cl_event *wait_list,
                                   cl_event *event)
{
    return enqueue_nothing(CL_COMMAND_MARKER, queue, wait_count, wait_list, event);
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, cl_uint wait_count, const cl_event *wait_list,
                                    cl_event *event)
{
    return enqueue_nothing(CL_COMMAND_BARRIER, queue, wait_count, wait_list, event);
}

cl_int clEnqueueMarker(cl_command_queue queue, cl_event *event)
{
    return event ? enqueue_nothing(CL_COMMAND_MARKER, queue, 0, NULL, event) : CL_INVALID_VALUE;
}

cl_int clEnqueueBarrier(cl_command_queue queue)
{
    return enqueue_nothing(CL_COMMAND_BARRIER, queue, 0, NULL, NULL);
}

cl_int clEnqueueWaitForEvents(cl_command_queue queue, cl_uint count, const cl_event *events)
{
    return count ? enqueue_nothing(CL_COMMAND_BARRIER, queue, count, events, NULL) : CL_INVALID_VALUE;
}
