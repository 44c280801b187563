import java.util.*;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;
import org.apache.kafka.server.policy.*;

/** Broker plugins that act as managed clusters do. */
public class Managed {
    /** Refuses tuning, as MSK Serverless does. A topic's name can ask for more refusals. */
    public static class Policy implements CreateTopicPolicy {
        static final Set<String> FIXED = Set.of("segment.bytes", "min.insync.replicas", "unclean.leader.election.enable");

        public void validate(RequestMetadata topic) {
            if (topic.topic().startsWith("__")) return;
            boolean keeps = "-1".equals(topic.configs().get("retention.ms"));
            if (!Collections.disjoint(FIXED, topic.configs().keySet()) || topic.topic().startsWith("brief") && keeps)
                throw new PolicyViolationException("not allowed here");
            if (topic.topic().startsWith("triple") && topic.replicationFactor() != 3)
                throw new PolicyViolationException("the replication factor must be 3");
        }

        public void configure(Map<String, ?> settings) {}
        public void close() {}
    }

    /** Takes a presigned request by the test's access key. It can't check the signature, as MSK would. */
    public static class Iam implements AuthenticateCallbackHandler {
        record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

        public void handle(Callback[] callbacks) {
            if (!(callbacks[0] instanceof OAuthBearerValidatorCallback check)) return;
            String url = new String(Base64.getUrlDecoder().decode(check.tokenValue()));
            if (url.matches("https://kafka.eu-west-1.*kafka-cluster%3AConnect.*Credential=TESTKEY.*X-Amz-Signature=.*"))
                check.token(new Token(check.tokenValue(), Set.of(), System.currentTimeMillis() + 900_000, "bayesd", null));
            else check.error("invalid_token", null, null);
        }

        public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}
        public void close() {}
    }
}
