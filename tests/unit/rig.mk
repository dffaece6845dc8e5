KEY_TESTS := $(addprefix $(BUILD)/tests/unit/,keys_test keys_sweep_test)
$(KEY_TESTS): $(BUILD)/obj/tests/unit/keyed.o

RIG_TESTS := $(addprefix $(BUILD)/tests/unit/,past_lane_test session_test native_test rules_test)
$(RIG_TESTS) $(KEY_TESTS): $(BUILD)/obj/tests/unit/rig.o $(BUILD)/obj/tests/unit/rig_user.o
