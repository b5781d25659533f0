/* Contexts. They always hold the one device, and never report an error to their callback. */
#include "driver.h"

typedef void(CL_CALLBACK *context_callback)(const char *, const void *, size_t, void *);

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices, context_callback notify, void *user_data,
                           cl_int *errcode_ret)
{
    (void)properties;
    if (!count || !devices || (user_data && !notify)) return with_status(NULL, CL_INVALID_VALUE, errcode_ret);
    for (cl_uint i = 0; i < count; i++)
        if (!is(devices[i], DEVICE)) return with_status(NULL, CL_INVALID_DEVICE, errcode_ret);
    return with_status(create_object(CONTEXT, sizeof(struct _cl_context)), CL_SUCCESS, errcode_ret);
}

cl_context clCreateContextFromType(const cl_context_properties *properties, cl_device_type type,
                                   context_callback notify, void *user_data, cl_int *errcode_ret)
{
    if (fault_is_disconnected()) return with_status(NULL, CL_OUT_OF_HOST_MEMORY, errcode_ret);
    fault_on_context_type(type);
    cl_device_id device;
    cl_int status = clGetDeviceIDs(&the_platform, type, 1, &device, NULL);
    if (status) return with_status(NULL, status, errcode_ret);
    return clCreateContext(properties, 1, &device, notify, user_data, errcode_ret);
}

DEFINE_RETAIN(clRetainContext, cl_context, CONTEXT, CL_INVALID_CONTEXT)

cl_int clReleaseContext(cl_context context)
{
    if (!is(context, CONTEXT)) return CL_INVALID_CONTEXT;
    if (release_is_last(context)) free(context);
    return CL_SUCCESS;
}

cl_int clGetContextInfo(cl_context context, cl_context_info name, size_t size, void *value, size_t *size_ret)
{
    if (!is(context, CONTEXT)) return CL_INVALID_CONTEXT;
    switch (name) {
    case CL_CONTEXT_REFERENCE_COUNT: return ANSWER(cl_uint, context->object.references);
    case CL_CONTEXT_NUM_DEVICES: return ANSWER(cl_uint, 1);
    case CL_CONTEXT_DEVICES: return ANSWER(cl_device_id, &the_device);
    case CL_CONTEXT_PROPERTIES: return ANSWER_NOTHING;
    default: return CL_INVALID_VALUE;
    }
}
