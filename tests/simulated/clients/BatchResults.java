import com.sun.jna.Memory;
import com.sun.jna.Pointer;

/**
 * Keeps each batch's results in native memory until the end. One batch has an odd size. For the fault
 * host_overrun: the JVM dies in free, hundreds of calls after the read that did the damage.
 */
public final class BatchResults {
    private static final int BATCHES = 120;
    // Late enough that the blocks around it come from one run of the heap, so the damage stays among them.
    private static final int ODD_BATCH = 60;
    private static final int USUAL_SIZE = 4096;
    private static final int ODD_SIZE = 4100;
    private static final String SOURCE = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }\n";

    public static void main(String[] arguments) {
        Memory[] batches = new Memory[BATCHES];
        try (Client client = new Client()) {
            Pointer program = client.build(SOURCE);
            Pointer kernel = Client.onlyKernel(program);
            for (int i = 0; i < BATCHES; i++) {
                batches[i] = new Memory(i == ODD_BATCH ? ODD_SIZE : USUAL_SIZE);
                batches[i].setMemory(0, batches[i].size(), (byte) i);
            }
            for (Memory batch : batches) {
                client.apply(kernel, batch);
            }
            Client.check(Client.cl.clReleaseKernel(kernel));
            Client.check(Client.cl.clReleaseProgram(program));
        }

        System.err.println("all batches done");
        for (Memory batch : batches) {
            batch.close();
        }
    }
}
