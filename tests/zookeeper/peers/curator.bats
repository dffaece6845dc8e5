# Debian's Curator, with each leader in turn killed. `make zookeeper-peers` runs this.

load ../../helpers

setup_file() {
    local jars=(/usr/share/java/{zookeeper,slf4j-nop,guava,jackson-{annotations,core,databind}}.jar
        /usr/share/java/curator-{client,framework,recipes,x-discovery}.jar "$BATS_FILE_TMPDIR")
    CLASSPATH=$(IFS=: && echo "${jars[*]}")
    export CLASSPATH LOCAL_CLUSTER=$PROJECT/contrib/local-cluster
    javac -d "$BATS_FILE_TMPDIR" "$BATS_TEST_DIRNAME/Recipes.java"
}

recipe_holds() {
    cluster_up --zk --mounts 0
    run -0 timeout 120 java Recipes "$1" 3>&-
    assert_line held
}

@test "InterProcessMutex has one holder, and all get their turns" {
    recipe_holds lock
}

@test "LeaderLatch has one leader, and a successor for one that leaves" {
    recipe_holds latch
}

@test "CuratorCache ends on the tree that was written" {
    recipe_holds cache
}

@test "service discovery knows the instances that are registered" {
    recipe_holds discovery
}
