/* Every call goes through the C++ bindings. A comment `at:NAME` marks a line for the tests. */
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>

namespace engine
{
struct Stage {
    __attribute__((noinline)) void run(cl::Context &context, cl::CommandQueue &queue);
};

void Stage::run(cl::Context &context, cl::CommandQueue &queue)
{
    {
        cl::Buffer buffer(context, CL_MEM_READ_WRITE, 64); /* at:create */
        queue.enqueueFillBuffer(buffer, 0, 0, 64);         /* at:fill */
        queue.finish();                                    /* at:finish */
    }                                                      /* at:release */
    queue.flush();
}
} // namespace engine

int main()
{
    cl::Context context(CL_DEVICE_TYPE_ALL);
    cl::CommandQueue queue(context);
    engine::Stage().run(context, queue); /* at:run */
}
