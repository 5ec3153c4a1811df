import java.util.TreeMap;

public class Work {
    static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

    static int work() {
        TreeMap<String, Integer> map = new TreeMap<>();
        for (int i = 0; i < 2000; i++) map.put(Integer.toString(i * 7919), i);
        return fibonacci(25) + map.size();
    }

    public static void main(String[] arguments) {
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9), total = 0;
        while (System.nanoTime() < end) total += work();
        System.out.println(total);
    }
}
