#!/usr/bin/env bash
# Apache Kafka on loopback, for tests and benchmarks. Needs Java 17 and Maven.
#
#   kafka.sh start DIR [BROKERS [PORT]]   starts a new cluster and prints its bootstrap address
#   kafka.sh stop DIR                     stops it and deletes its data
#   kafka.sh kill DIR ID                  ends broker ID (from 1) with SIGKILL
#   kafka.sh revive DIR ID                starts that broker again
#
# Broker ID listens on PORT + 2 (ID - 1), and its controller on the port after. PORT is 19092 by default.
# KAFKA_EXTRA_PROPERTIES holds further lines for every broker's settings.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
jars=$here/../../target/kafka-$(cksum < "$here/pom.xml" | cut -d' ' -f1)
command=${1:?usage: kafka.sh start|stop|kill|revive DIR}
folder=${2:?name a directory for the cluster}

get_jars() {
    [ -d "$jars" ] && return
    mvn --batch-mode --quiet --file "$here/pom.xml" dependency:copy-dependencies \
        -DoutputDirectory="$jars.$$" >&2
    mv "$jars.$$" "$jars"
}

run_java() {
    # These settings start faster, and leave more of a small machine to the program under test.
    exec java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*" \
        -Dorg.slf4j.simpleLogger.defaultLogLevel=warn "$@"
}

configure() {
    local id=$1 brokers=$2 port=$3 voters=$4
    mkdir -p "$folder/$id"
    echo "$port" > "$folder/$id/port"
    cat > "$folder/$id/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=$id
controller.quorum.voters=$voters
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1))
controller.listener.names=CONTROLLER
log.dirs=$folder/$id/data
auto.create.topics.enable=false
default.replication.factor=$brokers
min.insync.replicas=$((brokers / 2 + 1))
offsets.topic.num.partitions=3
offsets.topic.replication.factor=$brokers
transaction.state.log.num.partitions=3
transaction.state.log.replication.factor=$brokers
transaction.state.log.min.isr=$((brokers / 2 + 1))
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=3000
group.consumer.min.session.timeout.ms=3000
group.consumer.session.timeout.ms=6000
group.consumer.min.heartbeat.interval.ms=500
group.consumer.heartbeat.interval.ms=500
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=16777216
log.initial.task.delay.ms=1000
log.retention.check.interval.ms=1000
${KAFKA_EXTRA_PROPERTIES:-}
PROPERTIES
    (run_java kafka.tools.StorageTool format --cluster-id aHlwZXJzcGFuLXRlc3RzAA \
        --config "$folder/$id/server.properties" >> "$folder/$id/log" 2>&1) ||
        { cat "$folder/$id/log" >&2; return 1; }
}

launch() {
    run_java kafka.Kafka "$folder/$1/server.properties" >> "$folder/$1/log" 2>&1 < /dev/null &
    echo $! > "$folder/$1/pid"
}

is_listening() {
    (exec 3<> "/dev/tcp/127.0.0.1/$(cat "$folder/$1/port")") 2> /dev/null
}

await() {
    for _ in $(seq 600); do
        is_listening "$1" && return
        kill -0 "$(cat "$folder/$1/pid")" 2> /dev/null || break
        sleep 0.2
    done
    echo "broker $1 did not start:" >&2
    tail -n 20 "$folder/$1/log" >&2
    return 1
}

end() {
    [ -f "$folder/$1/pid" ] || return 0
    kill -9 "$(cat "$folder/$1/pid")" 2> /dev/null || true
    rm "$folder/$1/pid"
    for _ in $(seq 100); do
        is_listening "$1" || break
        sleep 0.05
    done
}

stop() {
    for settings in "$folder"/*/server.properties; do
        [ -f "$settings" ] || continue
        id=$(basename "$(dirname "$settings")")
        end "$id"
        rm -r "${folder:?}/$id"
    done
}

start() {
    local brokers=${1:-1} base=${2:-19092} voters="" addresses="" id
    if [ -e "$folder/1" ]; then
        echo "$folder already holds a cluster; stop it first" >&2
        exit 1
    fi
    get_jars
    trap stop EXIT
    for id in $(seq "$brokers"); do
        voters+=",$id@127.0.0.1:$((base + 2 * id - 1))"
        addresses+=",127.0.0.1:$((base + 2 * id - 2))"
    done
    for id in $(seq "$brokers"); do configure "$id" "$brokers" $((base + 2 * id - 2)) "${voters#,}"; done
    for id in $(seq "$brokers"); do launch "$id"; done
    for id in $(seq "$brokers"); do await "$id"; done
    trap - EXIT
    echo "${addresses#,}"
}

case $command in
    start) start "${@:3}" ;;
    stop) stop ;;
    kill) end "${3:?name a broker}" ;;
    revive) launch "${3:?name a broker}" ;;
    *) echo "unknown command $command; use start, stop, kill or revive" >&2; exit 2 ;;
esac
