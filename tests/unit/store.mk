$(BUILD)/tests/unit/store_test: $(BUILD)/obj/tests/unit/faulty_vfs.o
