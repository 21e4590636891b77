# Builds the addon. It needs a C++17 compiler and the two header packages in node_modules, and no CUDA toolkit.
BUILD ?= build
MODULES ?= node_modules
OPTIMIZE ?= -O2

SOURCES := $(wildcard native/*/*.cc native/*/*/*.cc)
# Parsing headers takes most of the time, so for a fresh build UNITY=1 compiles each folder as one unit.
UNITS := core bindings cpu models media cuda math inspect
ifdef UNITY
OBJECTS := $(UNITS:%=$(BUILD)/units/%.o)
else
OBJECTS := $(SOURCES:%.cc=$(BUILD)/%.o)
endif

# Without SWALLOW_UNTHROWABLE, terminating a worker inside a call aborts the process.
DEFINES := -DNAPI_VERSION=8 -DNAPI_CPP_EXCEPTIONS -DNODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS
INCLUDES := -Inative -I$(BUILD) -isystem $(MODULES)/node-addon-api -isystem $(MODULES)/node-api-headers/include
FLAGS := -std=c++17 $(OPTIMIZE) -fPIC -pthread -fvisibility=hidden -Wall -Wextra -Wshadow -Werror

# nodelete: Node would unload the addon with the last worker that used it, under our running threads.
$(BUILD)/pinring.node: $(OBJECTS)
	$(CXX) $(FLAGS) -shared -Wl,-z,nodelete $(LDFLAGS) $^ -ldl -o $@.tmp && mv $@.tmp $@

# The numbers that both languages share are written once, in TypeScript.
$(BUILD)/abi.h: lib/device/addon/abi.ts Makefile
	@mkdir -p $(@D)
	{ echo '#pragma once'; echo 'namespace pinring::abi {'; sed 's/^export const/inline constexpr unsigned/' $<; echo '}'; } > $@

$(BUILD)/%.o: %.cc Makefile | $(BUILD)/abi.h
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) $(DEFINES) $(INCLUDES) $(CXXFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/units/%.o: native/% Makefile | $(BUILD)/abi.h
	@mkdir -p $(@D)
	printf '#include "%s"\n' $(patsubst native/%,%,$(filter native/$*/%,$(SOURCES))) > $(@:.o=.cc)
	$(CXX) $(FLAGS) -Wno-subobject-linkage $(DEFINES) $(INCLUDES) $(CXXFLAGS) -MMD -MP -c $(@:.o=.cc) -o $@

-include $(OBJECTS:.o=.d)
