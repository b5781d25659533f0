/* The functions that the simulated driver only refuses. */
#include "driver.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define REFUSE(function, ...) \
    cl_int function(__VA_ARGS__) { return CL_INVALID_OPERATION; }
#define REFUSE_ENQUEUE(function, ...)                                                                    \
    REFUSE(function, cl_command_queue queue, __VA_ARGS__, cl_uint wait_count, const cl_event *wait_list, \
           cl_event *event)
#define REFUSE_CREATE(type, function, ...)          \
    type function(__VA_ARGS__, cl_int *errcode_ret) \
    { return with_status(NULL, CL_INVALID_OPERATION, errcode_ret); }
#define REFUSE_QUERY(function, ...) \
    REFUSE(function, __VA_ARGS__, size_t size, void *value, size_t *size_ret)

typedef const size_t *triple;
typedef void(CL_CALLBACK *program_callback)(cl_program, void *);

/* Devices, contexts and queues */
REFUSE(clCreateSubDevices, cl_device_id device, const cl_device_partition_property *properties,
       cl_uint capacity, cl_device_id *devices, cl_uint *count_ret)
REFUSE(clCreateSubDevicesEXT, cl_device_id device, const cl_device_partition_property_ext *properties,
       cl_uint capacity, cl_device_id *devices, cl_uint *count_ret)
REFUSE(clRetainDeviceEXT, cl_device_id device)
REFUSE(clReleaseDeviceEXT, cl_device_id device)
REFUSE(clGetDeviceAndHostTimer, cl_device_id device, cl_ulong *device_time, cl_ulong *host_time)
REFUSE(clGetHostTimer, cl_device_id device, cl_ulong *host_time)
REFUSE(clSetContextDestructorCallback, cl_context context, void(CL_CALLBACK *notify)(cl_context, void *),
       void *user_data)
REFUSE(clSetDefaultDeviceCommandQueue, cl_context context, cl_device_id device, cl_command_queue queue)
REFUSE(clSetCommandQueueProperty, cl_command_queue queue, cl_command_queue_properties properties,
       cl_bool enable, cl_command_queue_properties *old)

/* Buffers and pipes */
REFUSE_CREATE(cl_mem, clCreateSubBuffer, cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type type,
              const void *region)
REFUSE(clSetMemObjectDestructorCallback, cl_mem buffer, void(CL_CALLBACK *notify)(cl_mem, void *),
       void *user_data)
REFUSE_ENQUEUE(clEnqueueReadBufferRect, cl_mem buffer, cl_bool blocking, triple origin, triple host_origin,
               triple region, size_t row, size_t slice, size_t host_row, size_t host_slice, void *host)
REFUSE_ENQUEUE(clEnqueueWriteBufferRect, cl_mem buffer, cl_bool blocking, triple origin, triple host_origin,
               triple region, size_t row, size_t slice, size_t host_row, size_t host_slice, const void *host)
REFUSE_ENQUEUE(clEnqueueCopyBufferRect, cl_mem source, cl_mem target, triple from, triple to, triple region,
               size_t source_row, size_t source_slice, size_t target_row, size_t target_slice)
REFUSE_ENQUEUE(clEnqueueMigrateMemObjects, cl_uint count, const cl_mem *buffers, cl_mem_migration_flags flags)
REFUSE_CREATE(cl_mem, clCreatePipe, cl_context context, cl_mem_flags flags, cl_uint packet_size,
              cl_uint packets, const cl_pipe_properties *properties)
REFUSE_QUERY(clGetPipeInfo, cl_mem pipe, cl_pipe_info name)

/* Images and samplers */
REFUSE_CREATE(cl_mem, clCreateImage, cl_context context, cl_mem_flags flags, const cl_image_format *format,
              const cl_image_desc *shape, void *host)
REFUSE_CREATE(cl_mem, clCreateImageWithProperties, cl_context context, const cl_mem_properties *properties,
              cl_mem_flags flags, const cl_image_format *format, const cl_image_desc *shape, void *host)
REFUSE_CREATE(cl_mem, clCreateImage2D, cl_context context, cl_mem_flags flags, const cl_image_format *format,
              size_t width, size_t height, size_t row, void *host)
REFUSE_CREATE(cl_mem, clCreateImage3D, cl_context context, cl_mem_flags flags, const cl_image_format *format,
              size_t width, size_t height, size_t depth, size_t row, size_t slice, void *host)
REFUSE(clGetSupportedImageFormats, cl_context context, cl_mem_flags flags, cl_mem_object_type type,
       cl_uint capacity, cl_image_format *formats, cl_uint *count_ret)
REFUSE_QUERY(clGetImageInfo, cl_mem image, cl_image_info name)
REFUSE_ENQUEUE(clEnqueueReadImage, cl_mem image, cl_bool blocking, triple origin, triple region, size_t row,
               size_t slice, void *host)
REFUSE_ENQUEUE(clEnqueueWriteImage, cl_mem image, cl_bool blocking, triple origin, triple region, size_t row,
               size_t slice, const void *host)
REFUSE_ENQUEUE(clEnqueueFillImage, cl_mem image, const void *colour, triple origin, triple region)
REFUSE_ENQUEUE(clEnqueueCopyImage, cl_mem source, cl_mem target, triple from, triple to, triple region)
REFUSE_ENQUEUE(clEnqueueCopyImageToBuffer, cl_mem image, cl_mem buffer, triple from, triple region, size_t to)
REFUSE_ENQUEUE(clEnqueueCopyBufferToImage, cl_mem buffer, cl_mem image, size_t from, triple to, triple region)
REFUSE_CREATE(void *, clEnqueueMapImage, cl_command_queue queue, cl_mem image, cl_bool blocking,
              cl_map_flags flags, triple origin, triple region, size_t *row, size_t *slice,
              cl_uint wait_count, const cl_event *wait_list, cl_event *event)
REFUSE_CREATE(cl_sampler, clCreateSampler, cl_context context, cl_bool normalized,
              cl_addressing_mode addressing, cl_filter_mode filter)
REFUSE_CREATE(cl_sampler, clCreateSamplerWithProperties, cl_context context,
              const cl_sampler_properties *properties)
REFUSE(clRetainSampler, cl_sampler sampler)
REFUSE(clReleaseSampler, cl_sampler sampler)
REFUSE_QUERY(clGetSamplerInfo, cl_sampler sampler, cl_sampler_info name)

/* Shared virtual memory */
/* It allocates, so that a caller's later calls have an address that a recording can name. */
void *clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    return aligned_alloc(128, size);
}
void clSVMFree(cl_context context, void *pointer) {}
REFUSE_ENQUEUE(clEnqueueSVMFree, cl_uint count, void *pointers[],
               void(CL_CALLBACK *notify)(cl_command_queue, cl_uint, void *[], void *), void *user_data)
REFUSE_ENQUEUE(clEnqueueSVMMemcpy, cl_bool blocking, void *target, const void *source, size_t size)
REFUSE_ENQUEUE(clEnqueueSVMMemFill, void *pointer, const void *pattern, size_t pattern_size, size_t size)
REFUSE_ENQUEUE(clEnqueueSVMMap, cl_bool blocking, cl_map_flags flags, void *pointer, size_t size)
REFUSE_ENQUEUE(clEnqueueSVMUnmap, void *pointer)
REFUSE_ENQUEUE(clEnqueueSVMMigrateMem, cl_uint count, const void **pointers, const size_t *sizes,
               cl_mem_migration_flags flags)
REFUSE(clSetKernelArgSVMPointer, cl_kernel kernel, cl_uint index, const void *pointer)
REFUSE(clSetKernelExecInfo, cl_kernel kernel, cl_kernel_exec_info name, size_t size, const void *value)

/* Programs and kernels */
REFUSE_CREATE(cl_program, clCreateProgramWithBuiltInKernels, cl_context context, cl_uint count,
              const cl_device_id *devices, const char *names)
REFUSE(clCompileProgram, cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
       cl_uint header_count, const cl_program *headers, const char **header_names, program_callback notify,
       void *user_data)
REFUSE_CREATE(cl_program, clLinkProgram, cl_context context, cl_uint count, const cl_device_id *devices,
              const char *options, cl_uint input_count, const cl_program *inputs, program_callback notify,
              void *user_data)
REFUSE(clSetProgramReleaseCallback, cl_program program, program_callback notify, void *user_data)
REFUSE_CREATE(cl_kernel, clCloneKernel, cl_kernel kernel)
REFUSE_QUERY(clGetKernelSubGroupInfo, cl_kernel kernel, cl_device_id device, cl_kernel_sub_group_info name,
             size_t input_size, const void *input)
REFUSE_QUERY(clGetKernelSubGroupInfoKHR, cl_kernel kernel, cl_device_id device, cl_kernel_sub_group_info name,
             size_t input_size, const void *input)
REFUSE_ENQUEUE(clEnqueueNativeKernel, void(CL_CALLBACK *function)(void *), void *arguments, size_t size,
               cl_uint count, const cl_mem *buffers, const void **places)

cl_int clGetKernelArgInfo(cl_kernel kernel, cl_uint index, cl_kernel_arg_info name, size_t size, void *value,
                          size_t *size_ret)
{
    return CL_KERNEL_ARG_INFO_NOT_AVAILABLE;
}

/* OpenGL and EGL sharing */
REFUSE_CREATE(cl_mem, clCreateFromGLBuffer, cl_context context, cl_mem_flags flags, cl_GLuint buffer)
REFUSE_CREATE(cl_mem, clCreateFromGLRenderbuffer, cl_context context, cl_mem_flags flags, cl_GLuint buffer)
REFUSE_CREATE(cl_mem, clCreateFromGLTexture, cl_context context, cl_mem_flags flags, cl_GLenum target,
              cl_GLint level, cl_GLuint texture)
REFUSE_CREATE(cl_mem, clCreateFromGLTexture2D, cl_context context, cl_mem_flags flags, cl_GLenum target,
              cl_GLint level, cl_GLuint texture)
REFUSE_CREATE(cl_mem, clCreateFromGLTexture3D, cl_context context, cl_mem_flags flags, cl_GLenum target,
              cl_GLint level, cl_GLuint texture)
REFUSE_CREATE(cl_event, clCreateEventFromGLsyncKHR, cl_context context, cl_GLsync sync)
REFUSE(clGetGLObjectInfo, cl_mem memory, cl_gl_object_type *type, cl_GLuint *name)
REFUSE_QUERY(clGetGLTextureInfo, cl_mem memory, cl_gl_texture_info name)
REFUSE_QUERY(clGetGLContextInfoKHR, const cl_context_properties *properties, cl_gl_context_info name)
REFUSE_ENQUEUE(clEnqueueAcquireGLObjects, cl_uint count, const cl_mem *objects)
REFUSE_ENQUEUE(clEnqueueReleaseGLObjects, cl_uint count, const cl_mem *objects)
REFUSE_CREATE(cl_mem, clCreateFromEGLImageKHR, cl_context context, CLeglDisplayKHR display,
              CLeglImageKHR image, cl_mem_flags flags, const cl_egl_image_properties_khr *properties)
REFUSE_CREATE(cl_event, clCreateEventFromEGLSyncKHR, cl_context context, CLeglSyncKHR sync,
              CLeglDisplayKHR display)
REFUSE_ENQUEUE(clEnqueueAcquireEGLObjectsKHR, cl_uint count, const cl_mem *objects)
REFUSE_ENQUEUE(clEnqueueReleaseEGLObjectsKHR, cl_uint count, const cl_mem *objects)
