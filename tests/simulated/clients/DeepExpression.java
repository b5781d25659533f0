import com.sun.jna.Memory;
import com.sun.jna.Pointer;

/**
 * Runs a small kernel, then builds a generated sum of 4,000 terms.
 *
 * <p>This failure is real, not simulated: SIGSEGV in clBuildProgram on PoCL 3.1 with -Xss1m, none with
 * -Xss8m. A run that passes leaves the kernel in the driver's cache, which then hides the failure.
 */
public final class DeepExpression {
    private static final int TERMS = 4000;
    private static final String SMALL = "kernel void advance(global int *x) { x[get_global_id(0)] += 1; }\n";
    private static final String DEEP =
            "kernel void sum(global float *out) { out[0] = out[1]" + " + out[2]".repeat(TERMS - 1) + "; }\n";

    public static void main(String[] arguments) {
        try (Client client = new Client(); Memory data = new Memory(256)) {
            data.clear();
            Pointer small = client.build(SMALL);
            Pointer kernel = Client.onlyKernel(small);
            for (int i = 0; i < 5; i++) {
                client.apply(kernel, data);
            }
            Client.check(Client.cl.clReleaseKernel(kernel));
            Client.check(Client.cl.clReleaseProgram(small));
            Client.check(Client.cl.clReleaseProgram(client.build(DEEP)));
        }
        System.out.println("built");
    }
}
