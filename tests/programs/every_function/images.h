/* Images and samplers. A pixel is four bytes, so the host treats it as one word. */

static const cl_image_format rgba = {CL_RGBA, CL_UNSIGNED_INT8};
static const size_t corner[3] = {0, 0, 0};

static cl_int pixel_at(cl_mem image, size_t x, size_t y, size_t z)
{
    cl_int pixel = 0;
    const size_t origin[3] = {x, y, z}, region[3] = {1, 1, 1};
    OK(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, &pixel, NO_EVENTS));
    return pixel;
}

static void use_image_2d(void)
{
    cl_image_format formats[4];
    cl_uint count = 0;
    OK(clGetSupportedImageFormats(context, CL_MEM_READ_WRITE, CL_MEM_OBJECT_IMAGE2D, 4, formats, &count));
    VERIFY(count > 0);

    cl_int in[4][6], out[4][5] = {0};
    count_from(0, (cl_int *)in, sizeof in / sizeof(cl_int));
    const size_t whole[3] = {4, 4, 1}, inner[3] = {1, 1, 0}, quarter[3] = {2, 2, 1};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 4};
    cl_mem first = MADE(clCreateImage(context, CL_MEM_READ_WRITE, &rgba, &shape, NULL, &status));
    cl_mem second = MADE(clCreateImage2D(context, CL_MEM_READ_WRITE, &rgba, 4, 4, 0, NULL, &status));
    size_t width = 0;
    OK(clGetImageInfo(second, CL_IMAGE_WIDTH, sizeof width, &width, NULL));
    VERIFY(width == 4);

    const cl_uint colour[4] = {1, 2, 3, 4};
    OK(clEnqueueWriteImage(queue, first, CL_FALSE, corner, whole, sizeof in[0], 0, in, NO_EVENTS));
    OK(clEnqueueFillImage(queue, second, colour, corner, whole, NO_EVENTS));
    OK(clEnqueueCopyImage(queue, first, second, inner, corner, quarter, NO_EVENTS));
    OK(clEnqueueReadImage(queue, second, CL_FALSE, corner, whole, sizeof out[0], 0, out, NO_EVENTS));
    OK(clFinish(queue));
    VERIFY(out[1][1] == in[2][2] && out[3][3] == 0x04030201 && out[0][4] == 0);

    size_t row = 0;
    char *mapped = MADE(clEnqueueMapImage(queue, first, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, inner, quarter,
                                          &row, NULL, NO_EVENTS, &status));
    if (mapped) ((cl_int *)(mapped + row))[1] += 100;
    OK(clEnqueueUnmapMemObject(queue, first, mapped, NO_EVENTS));
    VERIFY(pixel_at(first, 2, 2, 0) == in[2][2] + 100);
    OK(clReleaseMemObject(first));
    OK(clReleaseMemObject(second));
}

static void use_image_3d(void)
{
    cl_int in[2][3][4];
    count_from(0, (cl_int *)in, sizeof in / sizeof(cl_int));
    const size_t whole[3] = {2, 2, 2};
    cl_mem image = MADE(clCreateImage3D(context, CL_MEM_READ_WRITE, &rgba, 2, 2, 2, 0, 0, NULL, &status));
    cl_mem buffer = counting_buffer(500);
    OK(clEnqueueWriteImage(queue, image, CL_TRUE, corner, whole, sizeof in[0][0], sizeof in[0], in,
                           NO_EVENTS));
    OK(clEnqueueCopyImageToBuffer(queue, image, buffer, corner, whole, 0, NO_EVENTS));
    VERIFY(word_at(buffer, 7) == in[1][1][1]);
    OK(clEnqueueCopyBufferToImage(queue, buffer, image, 16 * sizeof(cl_int), corner, whole, NO_EVENTS));
    VERIFY(pixel_at(image, 1, 1, 1) == 523);
    OK(clReleaseMemObject(buffer));
    OK(clReleaseMemObject(image));
}

static void use_other_images(void)
{
    static _Alignas(128) cl_int pixels[WORDS];
    count_from(0, pixels, WORDS);
    const struct {
        cl_mem_flags flags;
        cl_image_desc shape;
        size_t x, y, z;
        cl_int expected;
    } cases[] = {
        {CL_MEM_COPY_HOST_PTR, {.image_type = CL_MEM_OBJECT_IMAGE1D, .image_width = 8}, 5, 0, 0, 5},
        {CL_MEM_COPY_HOST_PTR,
         {.image_type = CL_MEM_OBJECT_IMAGE1D_ARRAY, .image_width = 8, .image_array_size = 3},
         5, 2, 0, 21},
        {CL_MEM_COPY_HOST_PTR,
         {.image_type = CL_MEM_OBJECT_IMAGE2D_ARRAY, .image_width = 4, .image_height = 2,
          .image_array_size = 3},
         3, 1, 2, 23},
        {CL_MEM_USE_HOST_PTR,
         {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 4, .image_row_pitch = 32},
         1, 2, 0, 17},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        cl_mem image =
            MADE(clCreateImageWithProperties(context, NULL, cases[i].flags, &rgba, &cases[i].shape, pixels,
                                             &status));
        VERIFY(pixel_at(image, cases[i].x, cases[i].y, cases[i].z) == cases[i].expected);
        OK(clReleaseMemObject(image));
    }

    cl_mem buffer = counting_buffer(900);
    const cl_image_desc view = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = WORDS,
                                .buffer = buffer};
    cl_mem image = MADE(clCreateImage(context, CL_MEM_READ_WRITE, &rgba, &view, NULL, &status));
    VERIFY(pixel_at(image, 9, 0, 0) == 909);
    OK(clReleaseMemObject(image));
    OK(clReleaseMemObject(buffer));
}

static void use_samplers(void)
{
    const cl_sampler_properties properties[] = {
        CL_SAMPLER_NORMALIZED_COORDS, CL_FALSE, CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP_TO_EDGE,
        CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST, 0};
    cl_sampler sampler = MADE(clCreateSamplerWithProperties(context, properties, &status));
    cl_sampler other = MADE(clCreateSampler(context, CL_TRUE, CL_ADDRESS_REPEAT, CL_FILTER_LINEAR, &status));
    cl_filter_mode filter = 0;
    OK(clGetSamplerInfo(other, CL_SAMPLER_FILTER_MODE, sizeof filter, &filter, NULL));
    VERIFY(filter == CL_FILTER_LINEAR);

    cl_int pixels[16];
    count_from(30, pixels, LENGTH(pixels));
    cl_mem image = MADE(clCreateImage2D(context, CL_MEM_COPY_HOST_PTR, &rgba, 4, 4, 0, pixels, &status));
    cl_mem out = counting_buffer(0);
    cl_kernel pick = MADE(clCreateKernel(program, "pick", &status));
    OK(clSetKernelArg(pick, 0, sizeof image, &image));
    OK(clSetKernelArg(pick, 1, sizeof sampler, &sampler));
    OK(clSetKernelArg(pick, 2, sizeof out, &out));
    run_once(pick);
    VERIFY(word_at(out, 0) == 36);

    OK(clReleaseKernel(pick));
    OK(clReleaseMemObject(out));
    OK(clReleaseMemObject(image));
    OK(clRetainSampler(sampler));
    OK(clReleaseSampler(sampler));
    OK(clReleaseSampler(sampler));
    OK(clReleaseSampler(other));
}
