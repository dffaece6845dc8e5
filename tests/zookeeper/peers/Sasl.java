// Sasl HOST:PORT: prints the states that a client with a JAAS file goes through, until it gives up.

import java.util.concurrent.CountDownLatch;
import org.apache.zookeeper.Watcher.Event.KeeperState;
import org.apache.zookeeper.ZooKeeper;

public class Sasl {
    public static void main(String[] arguments) throws Exception {
        CountDownLatch refused = new CountDownLatch(1);
        ZooKeeper client = new ZooKeeper(arguments[0], 30000, event -> {
            if (refused.getCount() > 0) System.out.println(event.getState());
            if (event.getState() == KeeperState.AuthFailed) refused.countDown();
        });
        refused.await();
        try {
            System.out.println(client.getChildren("/", false));
        } catch (org.apache.zookeeper.KeeperException e) {
            System.out.println(e.code());
        }
        System.exit(0);
    }
}
