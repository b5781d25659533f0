import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.IntByReference;
import com.sun.jna.ptr.PointerByReference;
import java.util.function.Function;

/** What the Java clients share: checked calls, and a device with a context and a queue. */
final class Client implements AutoCloseable {
    static final OpenCL cl = OpenCL.API;

    final Pointer[] devices = new Pointer[1];
    final Pointer context;
    final Pointer queue;

    Client() {
        PointerByReference platform = new PointerByReference();
        check(cl.clGetPlatformIDs(1, platform, null));
        check(cl.clGetDeviceIDs(platform.getValue(), OpenCL.DEVICE_TYPE_ALL, 1, devices, null));
        context = create(status -> cl.clCreateContext(null, 1, devices, null, null, status));
        queue = create(status -> cl.clCreateCommandQueue(context, devices[0], 0, status));
    }

    static void check(int status) {
        if (status != 0) {
            throw new IllegalStateException("OpenCL error " + status);
        }
    }

    static Pointer create(Function<IntByReference, Pointer> call) {
        IntByReference status = new IntByReference();
        Pointer handle = call.apply(status);
        check(status.getValue());
        return handle;
    }

    static Pointer onlyKernel(Pointer program) {
        Pointer[] kernels = new Pointer[1];
        check(cl.clCreateKernelsInProgram(program, 1, kernels, null));
        return kernels[0];
    }

    Pointer build(String source) {
        String[] strings = {source};
        Pointer program = create(status -> cl.clCreateProgramWithSource(context, 1, strings, null, status));
        check(cl.clBuildProgram(program, 1, devices, "", null, null));
        return program;
    }

    /** Runs a kernel in place on the 32-bit words of {@code data}. */
    void apply(Pointer kernel, Memory data) {
        long size = data.size();
        long[] items = {size / Integer.BYTES};
        Pointer buffer =
                create(status -> cl.clCreateBuffer(context, OpenCL.MEM_READ_WRITE, size, null, status));
        check(cl.clEnqueueWriteBuffer(queue, buffer, 1, 0, size, data, 0, null, null));
        check(cl.clSetKernelArg(kernel, 0, Native.POINTER_SIZE, new PointerByReference(buffer)));
        check(cl.clEnqueueNDRangeKernel(queue, kernel, 1, null, items, null, 0, null, null));
        check(cl.clEnqueueReadBuffer(queue, buffer, 1, 0, size, data, 0, null, null));
        check(cl.clReleaseMemObject(buffer));
    }

    @Override
    public void close() {
        check(cl.clFinish(queue));
        check(cl.clReleaseCommandQueue(queue));
        check(cl.clReleaseContext(context));
    }
}
