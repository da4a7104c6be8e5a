import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.Files;
import org.apache.iceberg.aws.s3.S3FileIO;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/** Serves Apache Iceberg's own REST catalog for the tests. Its arguments are PORT, DATABASE and then KEY=VALUE settings. */
public class Catalog {
  public static void main(String[] args) throws Exception {
    Map<String, String> settings = new HashMap<>();
    settings.put("uri", "jdbc:sqlite:" + args[1] + "?synchronous=OFF");
    settings.put("clients", "1"); // With one connection, writers wait their turn and SQLite is never busy.
    settings.put("jdbc.strict-mode", "true"); // A table needs its namespace, as in other catalogs.
    settings.put("jdbc.schema-version", "V1"); // It has views, which Spark asks about before it replaces a table.
    settings.put("io-impl", BucketsAndFolders.class.getName());
    for (int i = 2; i < args.length; i++) {
      String[] pair = args[i].split("=", 2);
      settings.put(pair[0], pair[1]);
    }
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.initialize("test", settings);

    ServletContextHandler context = new ServletContextHandler();
    context.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    // Jetty would refuse the escapes in names, such as the %1F between the levels of a namespace.
    server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class).getHttpConfiguration().setUriCompliance(UriCompliance.UNSAFE);
    context.getServletHandler().setDecodeAmbiguousURIs(true);
    server.setHandler(context);
    server.start();
    server.join();
  }

  /** Lets a table's location be a folder too, for which Iceberg itself needs Hadoop. */
  public static class BucketsAndFolders implements FileIO {
    private final S3FileIO s3 = new S3FileIO();

    private static boolean inBucket(String location) {
      return location.startsWith("s3");
    }

    private static String path(String location) {
      return location.replaceFirst("^file:", "");
    }

    @Override
    public void initialize(Map<String, String> settings) {
      s3.initialize(settings);
    }

    @Override
    public InputFile newInputFile(String location) {
      return inBucket(location) ? s3.newInputFile(location) : Files.localInput(path(location));
    }

    @Override
    public OutputFile newOutputFile(String location) {
      return inBucket(location) ? s3.newOutputFile(location) : Files.localOutput(path(location));
    }

    @Override
    public void deleteFile(String location) {
      if (inBucket(location)) {
        s3.deleteFile(location);
      } else {
        new java.io.File(path(location)).delete();
      }
    }
  }
}
