// Recipes NAME: runs one of Curator's recipes in three sessions, and kills the leader three times.

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceCache;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;

public class Recipes {
    interface Step {
        void run() throws Exception;
    }

    static final int SESSION_TIMEOUT_MS = 30000, PATIENCE_MS = 40000, ROUNDS = 3;
    static final List<CuratorFramework> clients = new ArrayList<>();

    static void require(boolean condition, String promise) {
        if (!condition) {
            System.err.println("not true: " + promise);
            Runtime.getRuntime().halt(1);
        }
    }

    static void eventually(Callable<Boolean> condition, String promise) throws Exception {
        long giveUp = System.nanoTime() + PATIENCE_MS * 1000000L;
        while (!condition.call()) {
            require(System.nanoTime() < giveUp, promise);
            Thread.sleep(10);
        }
    }

    static void repeatInBackground(Step step) {
        new Thread(() -> {
            try {
                for (;;) step.run();
            } catch (Exception e) {
                require(false, "no call fails, but one gave " + e);
            }
        }).start();
    }

    static String cluster(String... words) throws Exception {
        List<String> command = new ArrayList<>(List.of(System.getenv("LOCAL_CLUSTER")));
        command.addAll(List.of(words));
        Process process = new ProcessBuilder(command).start();
        require(process.waitFor() == 0, command + " succeeds");
        return new String(process.getInputStream().readAllBytes()).trim();
    }

    // Runs the step while each leader is dead.
    static void throughFailovers(Step step) throws Exception {
        for (int round = 0; round < ROUNDS; round++) {
            String leader = cluster("leader");
            cluster("kill", leader);
            step.run();
            cluster("start", leader);
        }
    }

    static void awaitMore(AtomicInteger count, String promise) throws Exception {
        int goal = count.get() + 50;
        eventually(() -> count.get() >= goal, promise);
    }

    static void lock() throws Exception {
        AtomicInteger holders = new AtomicInteger();
        List<AtomicInteger> turns = new ArrayList<>();
        for (CuratorFramework client : clients) {
            InterProcessMutex mutex = new InterProcessMutex(client, "/lock");
            AtomicInteger own = new AtomicInteger();
            turns.add(own);
            repeatInBackground(() -> {
                mutex.acquire();
                require(holders.incrementAndGet() == 1, "the lock has one holder");
                client.checkExists().forPath("/lock");
                holders.decrementAndGet();
                mutex.release();
                own.incrementAndGet();
            });
        }
        Step allTakeTurns = () -> {
            for (AtomicInteger own : turns) awaitMore(own, "each client gets the lock");
        };
        allTakeTurns.run();
        throughFailovers(allTakeTurns);
    }

    static LeaderLatch stand(CuratorFramework client) throws Exception {
        LeaderLatch latch = new LeaderLatch(client, "/latch");
        latch.start();
        return latch;
    }

    // Returns the leader's place, once every client is connected and in the queue.
    static int awaitLeader(List<LeaderLatch> latches) throws Exception {
        List<Integer> leaders = new ArrayList<>();
        eventually(() -> {
            leaders.clear();
            for (int i = 0; i < latches.size(); i++) {
                if (latches.get(i).getParticipants().size() != latches.size()) return false;
                if (latches.get(i).hasLeadership()) leaders.add(i);
            }
            return leaders.size() == 1;
        }, "the latch has one leader");
        return leaders.get(0);
    }

    static void latch() throws Exception {
        List<LeaderLatch> latches = new ArrayList<>();
        for (CuratorFramework client : clients) latches.add(stand(client));
        awaitLeader(latches);
        throughFailovers(() -> {
            int place = awaitLeader(latches);
            latches.get(place).close();
            latches.set(place, stand(clients.get(place)));
            require(awaitLeader(latches) != place, "a leader that leaves has a successor");
        });
    }

    // The names are as long as those that Dubbo makes of its URLs.
    static void cache() throws Exception {
        CuratorFramework writer = clients.get(0);
        Map<String, String> written = new TreeMap<>(Map.of("/cache", ""));
        AtomicInteger writes = new AtomicInteger();
        List<CuratorCache> caches = new ArrayList<>();
        writer.create().forPath("/cache", new byte[0]);
        for (CuratorFramework client : clients) caches.add(CuratorCache.build(client, "/cache"));
        caches.forEach(CuratorCache::start);
        repeatInBackground(() -> {
            synchronized (written) {
                int number = writes.incrementAndGet();
                String path = "/cache/dubbo%3A%2F%2F" + "x".repeat(400) + number % 20;
                if (number % 7 == 0) {
                    writer.delete().quietly().forPath(path);
                    written.remove(path);
                } else {
                    writer.create().orSetData().forPath(path, ("" + number).getBytes());
                    written.put(path, "" + number);
                }
            }
            Thread.sleep(1);
        });
        throughFailovers(() -> {
            awaitMore(writes, "writes go on");
            synchronized (written) {
                for (CuratorCache cache : caches)
                    eventually(() -> contents(cache).equals(written), "each cache has the tree");
            }
        });
    }

    static Map<String, String> contents(CuratorCache cache) {
        Map<String, String> found = new TreeMap<>();
        cache.stream().forEach(node -> found.put(node.getPath(), new String(node.getData())));
        return found;
    }

    static ServiceInstance<Void> instance(int port) throws Exception {
        return ServiceInstance.<Void>builder().name("web").id("at" + port).address("127.0.0.1")
            .port(port).build();
    }

    static void discovery() throws Exception {
        List<ServiceDiscovery<Void>> registries = new ArrayList<>();
        List<ServiceCache<Void>> caches = new ArrayList<>();
        TreeSet<Integer> ports = new TreeSet<>();
        for (CuratorFramework client : clients) {
            ServiceDiscovery<Void> registry =
                ServiceDiscoveryBuilder.builder(Void.class).client(client).basePath("/services").build();
            registry.start();
            registry.registerService(instance(registries.size()));
            ports.add(registries.size());
            registries.add(registry);
            caches.add(registry.serviceCacheBuilder().name("web").build());
            caches.get(caches.size() - 1).start();
        }
        throughFailovers(() -> {
            int leaving = ports.pollFirst(), coming = ports.last() + 1;
            registries.get(leaving % registries.size()).unregisterService(instance(leaving));
            registries.get(coming % registries.size()).registerService(instance(coming));
            ports.add(coming);
            for (ServiceCache<Void> cache : caches)
                eventually(() -> portsIn(cache).equals(ports), "each client knows the instances");
        });
    }

    static Set<Integer> portsIn(ServiceCache<Void> cache) {
        Set<Integer> ports = new TreeSet<>();
        cache.getInstances().forEach(instance -> ports.add(instance.getPort()));
        return ports;
    }

    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, e) -> require(false, "none throws " + e));
        for (int i = 0; i < 3; i++) {
            CuratorFramework client = CuratorFrameworkFactory.newClient(
                System.getenv("ZK_SERVERS"), SESSION_TIMEOUT_MS, PATIENCE_MS, new RetryForever(50));
            client.getConnectionStateListenable().addListener(
                (source, state) -> require(state != ConnectionState.LOST, "no session is lost"));
            client.start();
            clients.add(client);
        }
        Map<String, Step> recipes = Map.of("lock", Recipes::lock, "latch", Recipes::latch,
                                           "cache", Recipes::cache, "discovery", Recipes::discovery);
        recipes.get(arguments[0]).run();
        System.out.println("held");
        Runtime.getRuntime().halt(0);
    }
}
