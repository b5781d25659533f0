/* Devices, contexts and queues. */

static void use_devices(void)
{
    size_t size = 0;
    char name[1024];
    OK(clGetDeviceInfo(device, CL_DEVICE_NAME, 0, NULL, &size));
    OK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    VERIFY(strlen(name) + 1 == size);

    const cl_device_partition_property one_unit[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1,
                                                     CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0};
    cl_device_id part = NULL;
    OK(clCreateSubDevices(device, one_unit, 1, &part, NULL));
    OK(clRetainDevice(part));
    OK(clReleaseDevice(part));
    OK(clReleaseDevice(part));

    cl_ulong device_time, host_time;
    OPTIONAL(clGetDeviceAndHostTimer(device, &device_time, &host_time));
    OPTIONAL(clGetHostTimer(device, &host_time));

    VERIFY(!clGetExtensionFunctionAddress("clNoSuchFunctionEXT"));
    VERIFY(!clGetExtensionFunctionAddressForPlatform(platform, "clNoSuchFunctionEXT"));
}

static void CL_CALLBACK on_context_error(const char *message, const void *data, size_t size, void *label)
{
    (void)data;
    (void)size;
    fprintf(stderr, "%s: %s\n", (const char *)label, message);
}

static void CL_CALLBACK on_context_destroyed(cl_context destroyed, void *user_data)
{
    (void)destroyed;
    (void)user_data;
    sem_post(&callback_ran);
}

static void use_contexts(void)
{
    const cl_context_properties on_platform[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_context other =
        MADE(clCreateContextFromType(on_platform, CL_DEVICE_TYPE_ALL, on_context_error, "context", &status));
    cl_device_id devices[16] = {NULL};
    OK(clGetContextInfo(other, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL));
    VERIFY(devices[0] == device);
    bool registered = OK(clSetContextDestructorCallback(other, on_context_destroyed, NULL));
    OK(clRetainContext(other));
    OK(clReleaseContext(other));
    OK(clReleaseContext(other));
    await_callback(registered);
}

static void use_queues(void)
{
    cl_command_queue other = MADE(clCreateCommandQueue(context, device, 0, &status));
    cl_context owner = NULL;
    OK(clGetCommandQueueInfo(other, CL_QUEUE_CONTEXT, sizeof owner, &owner, NULL));
    VERIFY(owner == context);
    cl_command_queue_properties old;
    if (simulated) OK(clSetCommandQueueProperty(other, CL_QUEUE_PROFILING_ENABLE, CL_TRUE, &old));
    OPTIONAL(clSetDefaultDeviceCommandQueue(context, device, other));
    OK(clRetainCommandQueue(other));
    OK(clReleaseCommandQueue(other));
    OK(clReleaseCommandQueue(other));
}
