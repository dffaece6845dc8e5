RIG_TESTS := $(addprefix $(BUILD)/tests/unit/,session_test native_test)
$(RIG_TESTS): $(BUILD)/obj/tests/unit/rig.o $(BUILD)/obj/tests/unit/rig_user.o
