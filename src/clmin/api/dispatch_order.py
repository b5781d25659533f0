"""The order of the functions in the table through which a loader calls drivers and layers."""

# A `-` is a function that the API table lacks. New functions are only ever added at the end.
_ORDER = """
    GetPlatformIDs GetPlatformInfo GetDeviceIDs GetDeviceInfo CreateContext CreateContextFromType
    RetainContext ReleaseContext GetContextInfo CreateCommandQueue RetainCommandQueue ReleaseCommandQueue
    GetCommandQueueInfo SetCommandQueueProperty CreateBuffer CreateImage2D CreateImage3D RetainMemObject
    ReleaseMemObject GetSupportedImageFormats GetMemObjectInfo GetImageInfo CreateSampler RetainSampler
    ReleaseSampler GetSamplerInfo CreateProgramWithSource CreateProgramWithBinary RetainProgram ReleaseProgram
    BuildProgram UnloadCompiler GetProgramInfo GetProgramBuildInfo CreateKernel CreateKernelsInProgram
    RetainKernel ReleaseKernel SetKernelArg GetKernelInfo GetKernelWorkGroupInfo WaitForEvents GetEventInfo
    RetainEvent ReleaseEvent GetEventProfilingInfo Flush Finish EnqueueReadBuffer EnqueueWriteBuffer
    EnqueueCopyBuffer EnqueueReadImage EnqueueWriteImage EnqueueCopyImage EnqueueCopyImageToBuffer
    EnqueueCopyBufferToImage EnqueueMapBuffer EnqueueMapImage EnqueueUnmapMemObject EnqueueNDRangeKernel
    EnqueueTask EnqueueNativeKernel EnqueueMarker EnqueueWaitForEvents EnqueueBarrier
    GetExtensionFunctionAddress - - - - - - - - - - - - - - -
    SetEventCallback CreateSubBuffer SetMemObjectDestructorCallback CreateUserEvent SetUserEventStatus
    EnqueueReadBufferRect EnqueueWriteBufferRect EnqueueCopyBufferRect - - - -
    CreateSubDevices RetainDevice ReleaseDevice CreateImage CreateProgramWithBuiltInKernels CompileProgram
    LinkProgram UnloadPlatformCompiler GetKernelArgInfo EnqueueFillBuffer EnqueueFillImage
    EnqueueMigrateMemObjects EnqueueMarkerWithWaitList EnqueueBarrierWithWaitList
    GetExtensionFunctionAddressForPlatform - - - - - - - - - - - - - - -
    CreateCommandQueueWithProperties CreatePipe GetPipeInfo SVMAlloc SVMFree EnqueueSVMFree EnqueueSVMMemcpy
    EnqueueSVMMemFill EnqueueSVMMap EnqueueSVMUnmap CreateSamplerWithProperties SetKernelArgSVMPointer
    SetKernelExecInfo GetKernelSubGroupInfoKHR CloneKernel CreateProgramWithIL EnqueueSVMMigrateMem
    GetDeviceAndHostTimer GetHostTimer GetKernelSubGroupInfo SetDefaultDeviceCommandQueue
    SetProgramReleaseCallback SetProgramSpecializationConstant CreateBufferWithProperties
    CreateImageWithProperties SetContextDestructorCallback
"""
DISPATCH_PLACES = {f"cl{name}": place for place, name in enumerate(_ORDER.split()) if name != "-"}
