$(addprefix $(BUILD)/tests/unit/,store_test pacing_test): $(BUILD)/obj/tests/unit/faulty_vfs.o
