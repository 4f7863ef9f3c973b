import { isBootedWithSystemd } from '../../states/shutdown.js';
import { SALT_CONFIG } from '../../states/sysctl/boot.js';
import { sysctl } from '../../states/sysctl/index.js';
import { isSecret } from '../../states/sysctl/settings.js';
import { flag, type SaltFunction, to, unchecked, word } from './arguments.js';

const present: SaltFunction = {
  nameField: 'name',
  arguments: {
    value: { ...to('value', word), required: true },
    config: to('config', word),
    persist: to('persist', flag),
  },
  declare(fields, call) {
    if (isSecret(String(fields.name))) call.hide('value');
    const hasSystemd = isBootedWithSystemd(call.workspace.sources.onHost);
    const config = hasSystemd ? SALT_CONFIG : '/etc/sysctl.conf';
    return sysctl(unchecked({ config, persist: true, ...fields }));
  },
};

export const sysctlFunctions: Record<string, SaltFunction> = { 'sysctl.present': present };
