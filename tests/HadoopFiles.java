import java.io.*;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.io.*;
import org.apache.hadoop.io.SequenceFile.*;
import org.apache.hadoop.io.compress.*;

/** "read FILE..." prints records in hex. "write DIRECTORY" stores the hex lines of its input in every layout. */
public class HadoopFiles {
    public static void main(String[] arguments) throws Exception {
        Configuration conf = new Configuration();
        conf.setInt("io.seqfile.compress.blocksize", 20000);
        HexFormat hex = HexFormat.of();
        if (arguments[0].equals("read")) {
            for (String name : Arrays.copyOfRange(arguments, 1, arguments.length)) {
                System.out.println("file");
                Text key = new Text();
                BytesWritable value = new BytesWritable();
                try (var in = new SequenceFile.Reader(conf, SequenceFile.Reader.file(new Path("file://" + name)))) {
                    while (in.next(key, value))
                        System.out.println(
                            "record," + hex.formatHex(key.copyBytes()) + "," + hex.formatHex(value.copyBytes()));
                }
            }
            return;
        }
        List<String> lines = new BufferedReader(new InputStreamReader(System.in)).lines().toList();
        Metadata metadata = new Metadata();
        metadata.set(new Text("origin"), new Text("test"));
        for (CompressionType type : CompressionType.values())
            for (CompressionCodec codec : List.of(new DefaultCodec(), new GzipCodec(), new BZip2Codec())) {
                ((org.apache.hadoop.conf.Configurable) codec).setConf(conf);
                Path path = new Path("file://" + arguments[1], type + "-" + codec.getClass().getSimpleName());
                if (type == CompressionType.RECORD && codec instanceof BZip2Codec) continue; // megabytes of set-up each
                try (var out = SequenceFile.createWriter(conf, SequenceFile.Writer.file(path),
                        SequenceFile.Writer.keyClass(Text.class), SequenceFile.Writer.valueClass(BytesWritable.class),
                        SequenceFile.Writer.metadata(metadata), SequenceFile.Writer.compression(type, codec))) {
                    for (String line : lines) out.append(new Text("key"), new BytesWritable(hex.parseHex(line)));
                    if (type != CompressionType.BLOCK) out.sync();
                }
            }
    }
}
