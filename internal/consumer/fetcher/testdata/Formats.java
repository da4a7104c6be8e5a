// Writes formats.log: a partition's log with three records in each message format, codec and timestamp type.
//
// formats.txt is what Kafka 4.4's console consumer printed, with print.timestamp, print.offset and print.key,
// from a broker that had this file as the first segment of a topic.
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.MemoryRecordsBuilder;

public class Formats {
    public static void main(String[] args) throws Exception {
        ByteBuffer log = ByteBuffer.allocate(1 << 20);
        long offset = 0;
        for (byte magic = 0; magic <= 2; magic++) {
            for (String codec : new String[] {"none", "gzip", "snappy", "lz4", "zstd"}) {
                for (String time : new String[] {"create", "append", "none"}) {
                    if (codec.equals("zstd") && magic < 2 || magic == 0 && !time.equals("none")) {
                        continue;
                    }
                    MemoryRecordsBuilder b = MemoryRecords.builder(ByteBuffer.allocate(4096), magic,
                        Compression.of(codec).build(), TimestampType.CREATE_TIME, offset, -1L, magic < 2 ? -1 : 0);
                    byte[] name = (magic + "-" + codec + "-" + time).getBytes();
                    long millis = time.equals("none") ? -1 : 1_500_000_000_000L + offset;
                    b.appendWithOffset(offset, millis, name, "first".getBytes());
                    b.appendWithOffset(offset + 1, millis, null, new byte[0]);
                    b.appendWithOffset(offset + 3, millis, name, (byte[]) null); // after a gap, as compaction leaves
                    MemoryRecords records = b.build();
                    if (time.equals("append")) { // in place, as a broker does it
                        long now = 1_600_000_000_000L + offset;
                        records.batches().forEach(batch -> batch.setMaxTimestamp(TimestampType.LOG_APPEND_TIME, now));
                    }
                    log.put(records.buffer());
                    offset += 4;
                }
            }
        }
        Files.write(Path.of("formats.log"), Arrays.copyOf(log.array(), log.position()));
    }
}
