import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.util.Arrays;

/** Asks for the kernels of a binary that it has not built. For the fault unbuilt_binary. It takes Java 22. */
public class CachedBinary {
    static final Arena ARENA = Arena.global();
    static final SymbolLookup OPENCL = SymbolLookup.libraryLookup("OpenCL.dll", ARENA);
    static final long CL_DEVICE_TYPE_ALL = 0xFFFFFFFFL, BINARY_SIZES = 0x1165, BINARIES = 0x1166;

    /** Each argument fits a register, so all of them go as 64-bit numbers. */
    static long call(String function, long... arguments) throws Throwable {
        MemoryLayout[] layouts = new MemoryLayout[arguments.length];
        Arrays.fill(layouts, JAVA_LONG);
        FunctionDescriptor signature = FunctionDescriptor.of(JAVA_LONG, layouts);
        return (long) Linker.nativeLinker().downcallHandle(OPENCL.find(function).orElseThrow(), signature)
            .invokeWithArguments(Arrays.stream(arguments).boxed().toList());
    }

    static MemorySegment holding(long value) { return ARENA.allocateFrom(JAVA_LONG, value); }

    public static void main(String[] words) throws Throwable {
        MemorySegment platform = holding(0), device = holding(0), size = holding(0);
        call("clGetPlatformIDs", 1, platform.address(), 0);
        call("clGetDeviceIDs", platform.get(JAVA_LONG, 0), CL_DEVICE_TYPE_ALL, 1, device.address(), 0);
        long context = call("clCreateContext", 0, 1, device.address(), 0, 0, 0);
        MemorySegment source = holding(ARENA.allocateFrom("kernel void dim(global int *p) { *p /= 2; }").address());
        long original = call("clCreateProgramWithSource", context, 1, source.address(), 0, 0);
        call("clBuildProgram", original, 0, 0, 0, 0, 0);
        call("clGetProgramInfo", original, BINARY_SIZES, 8, size.address(), 0);
        MemorySegment binary = holding(ARENA.allocate(size.get(JAVA_LONG, 0)).address());
        call("clGetProgramInfo", original, BINARIES, 8, binary.address(), 0);
        long cached = call("clCreateProgramWithBinary", context, 1, device.address(), size.address(), binary.address(), 0, 0);
        call("clCreateKernelsInProgram", cached, 0, 0, holding(0).address());
    }
}
