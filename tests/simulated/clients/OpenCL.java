import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.IntByReference;
import com.sun.jna.ptr.PointerByReference;

/** The functions that the Java clients use, for a 64-bit JVM. JNA finds them with dlopen and dlsym. */
public interface OpenCL extends Library {
    OpenCL API = Native.load("OpenCL", OpenCL.class);

    int INVALID_PROGRAM_EXECUTABLE = -45;
    int PROGRAM_BINARY_SIZES = 0x1165;
    int PROGRAM_BINARIES = 0x1166;
    long DEVICE_TYPE_ALL = 0xFFFFFFFFL;
    long MEM_READ_WRITE = 1;

    int clGetPlatformIDs(int capacity, PointerByReference platforms, IntByReference count);

    int clGetDeviceIDs(Pointer platform, long type, int capacity, Pointer[] devices, IntByReference count);

    Pointer clCreateContext(Pointer properties, int count, Pointer[] devices, Pointer notify,
            Pointer userData, IntByReference status);

    Pointer clCreateCommandQueue(Pointer context, Pointer device, long properties, IntByReference status);

    Pointer clCreateBuffer(Pointer context, long flags, long size, Pointer host, IntByReference status);

    Pointer clCreateProgramWithSource(Pointer context, int count, String[] strings, long[] lengths,
            IntByReference status);

    Pointer clCreateProgramWithBinary(Pointer context, int count, Pointer[] devices, long[] lengths,
            Pointer[] binaries, int[] binaryStatus, IntByReference status);

    int clBuildProgram(Pointer program, int count, Pointer[] devices, String options, Pointer notify,
            Pointer userData);

    int clGetProgramInfo(Pointer program, int name, long size, Pointer value, long[] sizeReturned);

    int clCreateKernelsInProgram(Pointer program, int capacity, Pointer[] kernels, IntByReference count);

    int clSetKernelArg(Pointer kernel, int index, long size, PointerByReference value);

    int clEnqueueNDRangeKernel(Pointer queue, Pointer kernel, int dimensions, long[] offset, long[] global,
            long[] local, int waitCount, Pointer waitList, Pointer event);

    int clEnqueueWriteBuffer(Pointer queue, Pointer buffer, int blocking, long offset, long size,
            Pointer host, int waitCount, Pointer waitList, Pointer event);

    int clEnqueueReadBuffer(Pointer queue, Pointer buffer, int blocking, long offset, long size,
            Pointer host, int waitCount, Pointer waitList, Pointer event);

    int clFinish(Pointer queue);

    int clReleaseMemObject(Pointer buffer);

    int clReleaseKernel(Pointer kernel);

    int clReleaseProgram(Pointer program);

    int clReleaseCommandQueue(Pointer queue);

    int clReleaseContext(Pointer context);
}
