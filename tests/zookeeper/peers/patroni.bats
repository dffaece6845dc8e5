# Debian's Patroni and PostgreSQL. `make zookeeper-peers` runs this.

load ../../helpers
load ../zookeeper

export PATIENCE_SECONDS=60

setup() {
    common_setup
    cluster_up --zk --mounts 1
    chmod 755 .
    install -d -o postgres -m 700 databases
}

teardown() {
    [[ ${BATS_TEST_COMPLETED:-} ]] || tail -n 20 pg?.log
    kill_postgres 1
    kill_postgres 2
    common_teardown
}

# start_patroni N runs the member pgN, as $!.
start_patroni() {
    local bins=(/usr/lib/postgresql/*/bin)
    cat >"pg$1.yml" <<END
scope: demo
name: pg$1
zookeeper: {hosts: [${ZK_SERVERS//,/, }]}
restapi: {listen: "127.0.0.1:800$1", connect_address: "127.0.0.1:800$1"}
watchdog: {mode: "off"}
bootstrap:
  dcs: {ttl: 20, loop_wait: 1, retry_timeout: 9}
  initdb: [no-sync, {auth: trust}]
postgresql:
  listen: "127.0.0.1:543$1"
  connect_address: "127.0.0.1:543$1"
  bin_dir: ${bins[-1]}
  data_dir: $PWD/databases/pg$1
  pgpass: $PWD/databases/pgpass$1
  parameters: {unix_socket_directories: "", fsync: "off"}
  authentication: {superuser: {username: postgres}, replication: {username: replicator}}
END
    background setpriv --reuid=postgres --regid=postgres --clear-groups \
        patroni "pg$1.yml" >"pg$1.log" 2>&1
}

# PostgreSQL leaves Patroni's process group.
kill_postgres() {
    local file=databases/pg$1/postmaster.pid
    [[ ! -e $file ]] || kill -QUIT "$(head -n 1 "$file")" 2>/dev/null || :
}

sql() {
    psql -h 127.0.0.1 -p "543$1" -U postgres -Atqc "$2"
}

sql_says() {
    [[ $(sql "$1" "$2" 2>/dev/null) == "$3" ]]
}

@test "Patroni keeps its primary when the leader dies, and fails over when both do" {
    local nodes=$ROOT_A/zk/service/demo primary leader lock
    start_patroni 1
    primary=$!
    eventually has "$nodes/leader" pg1
    start_patroni 2
    eventually sql 1 'create table kept as select 1 as n'
    eventually sql_says 2 'select n from kept' 1
    # Patroni ignores a change of its config that comes while it bootstraps a replica.
    eventually grep -q 'a secondary, and following' pg2.log

    lock=$(attribute "$nodes/leader" czxid)
    leader=$(cluster leader)
    kill_leader
    eventually patronictl -c pg1.yml edit-config --force --pg work_mem=5MB
    eventually sql_says 1 'show work_mem' 5MB
    eventually sql_says 2 'show work_mem' 5MB
    assert_equal "$(attribute "$nodes/leader" czxid)" "$lock"
    cluster start "$leader"

    kill -KILL "$primary"
    kill_postgres 1
    kill_leader
    eventually has "$nodes/leader" pg2
    eventually sql 2 'insert into kept values (2)'
    sql_says 2 'select sum(n) from kept' 3

    sed -i s/5MB/6MB/ "$nodes/config"
    eventually sql_says 2 'show work_mem' 6MB
    patronictl -c pg2.yml edit-config --force --pg work_mem=7MB
    eventually sql_says 2 'show work_mem' 7MB
}
