import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.IntByReference;
import com.sun.jna.ptr.LongByReference;
import com.sun.jna.ptr.PointerByReference;

/**
 * Filters some tiles, caches the program's binary, and loads it again, building it only if the driver says
 * that it must. For the fault unbuilt_binary: SIGSEGV in clCreateKernelsInProgram, which the JVM turns into
 * SIGABRT.
 */
public final class BinaryCache {
    private static final OpenCL cl = OpenCL.API;
    private static final String SOURCE =
            "kernel void brighten(global int *tile) { tile[get_global_id(0)] += 16; }\n";

    public static void main(String[] arguments) {
        try (Client client = new Client()) {
            Pointer original = client.build(SOURCE);
            filterTiles(client, original);
            Memory binary = save(original);
            Client.check(cl.clReleaseProgram(original));

            Pointer cached = load(client, binary);
            filterTiles(client, cached);
            Client.check(cl.clReleaseProgram(cached));
        }
        System.out.println("filtered with the cached program");
    }

    private static void filterTiles(Client client, Pointer program) {
        Pointer kernel = Client.onlyKernel(program);
        try (Memory tile = new Memory(1024)) {
            tile.clear();
            for (int i = 0; i < 20; i++) {
                client.apply(kernel, tile);
            }
        }
        Client.check(cl.clReleaseKernel(kernel));
    }

    private static Memory save(Pointer program) {
        LongByReference size = new LongByReference();
        query(program, OpenCL.PROGRAM_BINARY_SIZES, size.getPointer());
        Memory binary = new Memory(size.getValue());
        query(program, OpenCL.PROGRAM_BINARIES, new PointerByReference(binary).getPointer());
        return binary;
    }

    private static void query(Pointer program, int name, Pointer value) {
        Client.check(cl.clGetProgramInfo(program, name, Native.POINTER_SIZE, value, null));
    }

    private static Pointer load(Client client, Memory binary) {
        long[] lengths = {binary.size()};
        Pointer[] binaries = {binary};
        Pointer program = Client.create(status -> cl.clCreateProgramWithBinary(
                client.context, 1, client.devices, lengths, binaries, null, status));
        int status = cl.clCreateKernelsInProgram(program, 0, null, new IntByReference());
        if (status == OpenCL.INVALID_PROGRAM_EXECUTABLE) {
            status = cl.clBuildProgram(program, 1, client.devices, "", null, null);
        }
        Client.check(status);
        return program;
    }
}
