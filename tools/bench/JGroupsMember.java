import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.jgroups.Address;
import org.jgroups.BytesMessage;
import org.jgroups.JChannel;
import org.jgroups.Message;
import org.jgroups.Receiver;
import org.jgroups.Version;

/**
 * One JGroups member that does the work of `covey bench multicast` and `covey bench rtt`.
 * Arguments: STACK_FILE CLUSTER MEMBERS SIZE. drivers.py describes its input and output.
 */
public final class JGroupsMember implements Receiver {
  /** Each multicast starts with its number. This bit marks a sender's last one of a round. */
  private static final long LAST_OF_ROUND = Long.MIN_VALUE;

  /** JGroups delivers one sender's messages one at a time, so a tally needs no lock. */
  private static final class Tally {
    long next;
    long delivered;
    long wrong;
  }

  private final JChannel channel;
  private final int size;
  private final Map<Address, Tally> tallies = new ConcurrentHashMap<>();
  private final Semaphore finishedSenders = new Semaphore(0);
  private final Semaphore echoes = new Semaphore(0);
  private long nextNumber;

  private JGroupsMember(JChannel channel, int size) {
    this.channel = channel;
    this.size = size;
  }

  public static void main(String[] arguments) throws Exception {
    Logger.getLogger("").setLevel(Level.SEVERE);
    JChannel channel = new JChannel(arguments[0]);
    JGroupsMember member = new JGroupsMember(channel, Integer.parseInt(arguments[3]));
    channel.setReceiver(member).connect(arguments[1]);
    System.out.println("joined " + Version.printVersion());
    while (channel.getView().size() < Integer.parseInt(arguments[2])) Thread.sleep(10);
    System.out.println("ready");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split(" ");
      long end = System.nanoTime() + (long) (Double.parseDouble(words[1]) * 1e9);
      System.out.println(
          words[0].equals("ping") ? member.ping(end) : member.flood(end, Integer.parseInt(words[2])));
    }
    System.exit(0);
  }

  @Override
  public void receive(Message message) {
    if (message.getDest() == null) {
      count(message);
    } else if (rank() == 0) {
      echoes.release();
    } else {
      echo(message);
    }
  }

  private int rank() {
    return channel.getView().getMembers().indexOf(channel.getAddress());
  }

  private void count(Message message) {
    Tally tally = tallies.get(message.getSrc());
    if (tally == null) tallies.put(message.getSrc(), tally = new Tally());
    long number = ByteBuffer.wrap(message.getArray()).getLong(message.getOffset());
    if ((number & ~LAST_OF_ROUND) != tally.next++ || message.getLength() != size) tally.wrong++;
    tally.delivered++;
    if ((number & LAST_OF_ROUND) != 0) finishedSenders.release();
  }

  private void echo(Message message) {
    try {
      channel.send(message.getSrc(), message.getArray(), message.getOffset(), message.getLength());
    } catch (Exception error) {
      throw new IllegalStateException(error);
    }
  }

  private String flood(long end, int senders) throws Exception {
    long start = System.nanoTime();
    long first = nextNumber;
    for (boolean last = rank() >= senders; !last; nextNumber++) {
      last = nextNumber % 64 == 0 && System.nanoTime() >= end;
      // JGroups keeps the array for retransmission, so each message needs its own.
      byte[] data = new byte[size];
      ByteBuffer.wrap(data).putLong(last ? nextNumber | LAST_OF_ROUND : nextNumber);
      channel.send(new BytesMessage(null, data));
    }
    finishedSenders.acquire(senders);
    double seconds = (System.nanoTime() - start) / 1e9;
    long delivered = 0;
    long wrong = 0;
    for (Tally tally : tallies.values()) {
      delivered += tally.delivered;
      wrong += tally.wrong;
      tally.delivered = 0;
    }
    return (nextNumber - first) + " " + delivered + " " + wrong + " " + seconds;
  }

  private String ping(long end) throws Exception {
    Address peer = channel.getView().getMembers().get(1);
    byte[] data = new byte[size];
    List<Long> samples = new ArrayList<>();
    for (long sent = System.nanoTime(); sent < end; sent = System.nanoTime()) {
      channel.send(peer, data);
      echoes.acquire();
      samples.add(System.nanoTime() - sent);
    }
    Collections.sort(samples);
    return samples.get(samples.size() / 2) / 1e3 + " " + samples.get(samples.size() * 99 / 100) / 1e3;
  }
}
