// Runs a model on this thread's stream, so that some of its tensors can stay on the device.
import { array, DeviceArray, type HostTensor, type Model } from 'pinring';

export type Value = { readonly data: HostTensor['data'] | DeviceArray; readonly shape: readonly number[] };
export type Values = Record<string, Value>;

/** Gives the `wanted` outputs: on the device if `kept` has them, and otherwise on the host. */
export async function runDirectly(
  net: Model,
  given: Values,
  wanted: string[],
  kept: ReadonlySet<string>,
): Promise<Values> {
  const temporary = new Set<DeviceArray>();
  try {
    const inputs = net.inputs.map(({ name, type }) => {
      const { data, shape } = given[name];
      if (data instanceof DeviceArray) return [name, { data, shape }];
      const copy = array(data) as DeviceArray;
      temporary.add(copy);
      return [name, { data: copy.view(type), shape }];
    });
    const made = await net.run(Object.fromEntries(inputs));
    for (const { data } of Object.values(made)) temporary.add(data);
    const stays = (name: string): boolean => kept.has(name) && made[name].data.length > 0;
    const outputs = await Promise.all(
      wanted.map(async (name) => [
        name,
        stays(name) ? made[name] : { ...made[name], data: await made[name].data.read() },
      ]),
    );
    for (const name of wanted.filter(stays)) temporary.delete(made[name].data);
    return Object.fromEntries(outputs);
  } finally {
    for (const each of temporary) each.dispose();
  }
}
