export async function launcherPath(name: string) {
  return `/tmp/shop/build/flash-sale/launch/${name}.js`;
}
